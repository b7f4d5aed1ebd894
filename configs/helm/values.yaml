# docs/deployment.md#kubernetes has examples.

# Required. No image is published: build the Dockerfile, and push it to your registry.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# null leaves the number to an autoscaler.
replicaCount: 3

# Tarry's own file, as in docs/configuration.md. The chart sets data_dir, http.listen and http.token.
# Unless you give a name, it is that of the StatefulSet: tarry for the release tarry, shop-tarry for the release shop.
config:
  kafka:
    brokers: [] # required
    replication_factor: 3
  inbox:
    partitions: 12
  log:
    format: json

# The token of the API and the console.
token:
  # Without one, the chart makes a Secret, which outlives upgrades and the release.
  existingSecret: ""
  key: token

# Variables for ${NAME} in config, which is how passwords get there. Both are written as in a container.
env: []
envFrom: []
# Names of Secrets whose keys become the files /secrets/<name>/<key>.
secretFiles: []
# Other volumes, such as a ConfigMap of certificates.
volumes: []
volumeMounts: []

# Each instance's disk. Kubernetes lets no upgrade change these.
persistence:
  size: 10Gi
  storageClass: "" # the cluster's default

# Unless you set it, the memory limit follows config.memory_budget: 512Mi for the default of 64MiB.
# There is no CPU limit, since throttling makes messages late.
resources:
  requests:
    cpu: 500m

service:
  type: ClusterIP
  port: 8642
  annotations: {}

# A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
monitoring:
  enabled: false
  alerts: true
  # Those by which your Prometheus selects the two, such as release: kube-prometheus-stack.
  labels: {}
  interval: 15s
  # How to check the certificate of config.http.tls. Without this it is not checked; a scrape sends no token.
  tlsConfig: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# Lets shards settle between one restart and the next.
minReadySeconds: 15
terminationGracePeriodSeconds: 60

# An existing account, such as one with a role for Amazon MSK.
serviceAccountName: ""
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# One with no labelSelector selects this release's pods.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway

# These meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
