{{/*
The name must suit a Service, and a StatefulSet with one of over 52 characters can make no pods.
One that has to be changed gets a hash, to keep releases apart.
*/}}
{{- define "tarry.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,51}$" $name -}}
{{ $name }}
{{- else -}}
tarry-{{ regexReplaceAll "[^a-z0-9]" (lower $name) "-" | trunc 37 }}-{{ sha256sum $name | trunc 8 }}
{{- end -}}
{{- end }}

{{/* Instances with one name share the work, so each release has its own unless it is told otherwise. */}}
{{- define "tarry.deployment" -}}
{{ .Values.config.name | default (include "tarry.fullname" .) }}
{{- end }}

{{- define "tarry.tokenSecret" -}}
{{ .Values.token.existingSecret | default (include "tarry.fullname" .) }}
{{- end }}

{{/* The alerts and the dashboard tell deployments apart by their job alone. */}}
{{- define "tarry.job" -}}
{{ .Release.Namespace }}/{{ include "tarry.fullname" . }}
{{- end }}

{{- define "tarry.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tarry.labels" -}}
{{ include "tarry.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "tarry.metadata" -}}
name: {{ include "tarry.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tarry.labels" . | nindent 2 }}
{{- end }}

{{- define "tarry.monitoringMetadata" -}}
{{ merge (include "tarry.metadata" . | fromYaml) (dict "labels" (.Values.monitoring.labels | default dict)) | toYaml }}
{{- end }}
