apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tarry.metadata" . | nindent 2 }}
data:
  tarry.yaml: |
    {{- include "tarry.config" . | nindent 4 }}
