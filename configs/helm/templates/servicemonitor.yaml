{{- if .Values.monitoring.enabled }}
{{- $scheme := include "tarry.scheme" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tarry.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tarry.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: instances
  endpoints:
    - port: {{ $scheme }}
      scheme: {{ $scheme }}
      path: /metrics
      interval: {{ .Values.monitoring.interval | quote }}
      {{- if eq $scheme "https" }}
      tlsConfig:
        {{- .Values.monitoring.tlsConfig | default (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "tarry.job" . | quote }}}
        # A pod keeps its name and its disk through a restart, but not its address.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
