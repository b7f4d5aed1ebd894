{{- if not .Values.token.existingSecret }}
{{- $name := include "tarry.tokenSecret" . }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace $name }}
{{- /* A cluster answers a list even if it is empty. Without a cluster, each rendering would change the token. */}}
{{- if not (or $secret (lookup "v1" "Secret" .Release.Namespace "")) }}
{{- fail "token.existingSecret is required where Helm cannot read the cluster, as in helm template and Argo CD, since each run would make another token; for a dry run, use --dry-run=server" }}
{{- end }}
{{- if and $secret (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $secret) .Release.Name) }}
{{- fail (printf "the Secret %s is not this release's; to use its token, set token.existingSecret=%s" $name $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tarry.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{ .Values.token.key | quote }}: {{ dig "data" .Values.token.key "" $secret | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
