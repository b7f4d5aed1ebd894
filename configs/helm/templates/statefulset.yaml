{{- $selector := include "tarry.selectorLabels" . | fromYaml }}
{{- $scheme := include "tarry.scheme" . | upper }}
{{- $checksum := dict "checksum/config" (include "tarry.config" . | sha256sum) }}
{{- if not (and .Values.image.repository .Values.image.tag) }}
{{- fail "image.repository and image.tag are required: no image is published, so build Tarry's Dockerfile and push it to your registry" }}
{{- end }}
{{- if regexMatch ":[^/@]*$" .Values.image.repository }}
{{- fail "image.repository ends in a tag or a digest; move what follows its last colon to image.tag" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tarry.metadata" . | nindent 2 }}
spec:
  {{- if hasKey .Values "replicaCount" }}
  replicas: {{ .Values.replicaCount | int }}
  {{- end }}
  serviceName: {{ include "tarry.fullname" . }}-instances
  podManagementPolicy: Parallel
  minReadySeconds: {{ .Values.minReadySeconds | int }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | int }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $labelSelector := .labelSelector | default (dict "matchLabels" $selector) }}
        - {{ set (deepCopy .) "labelSelector" $labelSelector | toJson }}
        {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: tarry
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/tarry/tarry.yaml]
          env:
            - name: TARRY_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "tarry.tokenSecret" . | quote }}
                  key: {{ .Values.token.key | quote }}
            {{- range .Values.env }}
            {{- if has .name (list "TARRY_TOKEN" "TARRY_HTTP" "TARRY_DATA_DIR") }}
            {{- fail (printf "env may not set %s; use token.existingSecret, service.port or persistence" .name) }}
            {{- end }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: tarry, containerPort: 8642}
          # The port opens once the local copy has, which takes longer after a crash.
          startupProbe:
            httpGet: {path: /healthz, port: tarry, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: tarry, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: tarry, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- include "tarry.resources" . | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: tarry-config, mountPath: /etc/tarry, readOnly: true}
            - {name: tarry-data, mountPath: /data}
            {{- range $i, $name := .Values.secretFiles }}
            - {name: tarry-secret-{{ $i }}, mountPath: {{ print "/secrets/" $name | quote }}, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tarry-config
          configMap: {name: {{ include "tarry.fullname" . | quote }}}
        {{- range $i, $name := .Values.secretFiles }}
        - name: tarry-secret-{{ $i }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: tarry-data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
