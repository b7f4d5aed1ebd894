# The API and the console. Any instance answers for all.
apiVersion: v1
kind: Service
metadata:
  {{- include "tarry.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "tarry.selectorLabels" . | nindent 4 }}
  ports:
    - name: {{ include "tarry.scheme" . }}
      port: {{ .Values.service.port | int }}
      targetPort: tarry
---
# An address for each instance, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tarry.fullname" . }}-instances
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tarry.labels" . | nindent 4 }}
    app.kubernetes.io/component: instances
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "tarry.selectorLabels" . | nindent 4 }}
  ports:
    - name: {{ include "tarry.scheme" . }}
      port: 8642
      targetPort: tarry
