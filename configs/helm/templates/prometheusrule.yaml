{{- if and .Values.monitoring.enabled .Values.monitoring.alerts }}
{{- $groups := (.Files.Get "alerts.yaml" | fromYaml).groups }}
{{- if not $groups }}
{{- fail "the chart's alerts.yaml must be a link to configs/monitoring/alerts.yaml, or a copy of it; clone with git -c core.symlinks=true" }}
{{- end }}
{{- /* Each selector gets this release's job, and each alert the namespace, by which Alertmanager routes. */}}
{{- $selector := printf `${1}{job=%q}` (include "tarry.job" .) }}
{{- range $groups }}
{{- range .rules }}
{{- $anyJob := replace `{job=~".*tarry.*"}` "" .expr }}
{{- $_ := set . "expr" (regexReplaceAll `\b(up|(?:tarry|go|process)_\w+)\b` $anyJob $selector | replace `"}{` `", `) }}
{{- $_ = set .labels "namespace" $.Release.Namespace }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tarry.monitoringMetadata" . | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
