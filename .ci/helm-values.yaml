# Takes each branch of the chart's templates that the defaults do not, for .ci/configs.
imagePullSecrets: [{name: registry}]
replicaCount: 5
config:
  kafka:
    tls: {ca_file: /certificates/ca.crt}
    sasl: {mechanism: SCRAM-SHA-512, username: tarry, password: "${KAFKA_PASSWORD}"}
  http:
    tls: {cert_file: /secrets/tarry.tls/tls.crt, key_file: /secrets/tarry.tls/tls.key}
  memory_budget: 1073741824
  sources: [{pattern: '^(.+)\.delay$', target: $1}]
env:
  - {name: KAFKA_PASSWORD, valueFrom: {secretKeyRef: {name: kafka, key: password}}}
envFrom: [{secretRef: {name: traces}}]
secretFiles: [tarry.tls]
volumes: [{name: certificates, configMap: {name: certificates}}]
volumeMounts: [{name: certificates, mountPath: /certificates}]
resources: {requests: {memory: 2Gi}}
service: {type: NodePort, port: 443, annotations: {team: "1"}}
monitoring: {enabled: true, labels: {release: "true"}}
podDisruptionBudget: {maxUnavailable: 25%}
serviceAccountName: tarry
priorityClassName: high
podLabels: {team: "1", app.kubernetes.io/name: other}
podAnnotations: {note: "{{ text }}"}
nodeSelector: {disk: ssd}
tolerations: [{key: kafka, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: kafka, operator: Exists}]}}
topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
