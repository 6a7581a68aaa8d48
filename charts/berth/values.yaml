image:
  # No image is published. Build one from the Dockerfile and name it here.
  repository: berth
  # Empty means the chart's appVersion. To pin a digest: "0.1.0@sha256:...".
  tag: ""
  pullPolicy: IfNotPresent
# For example [{name: registry-login}].
imagePullSecrets: []

# What pods put in spec.schedulerName. Empty means the name of the first profile in `config`, or
# else the release's name, with "-berth" added unless it contains "berth".
schedulerName: ""
# default, classic, binpack or gpu.
preset: default
# The nodes that Berth may place pods on, as for `kubectl -l`: "pool=batch". Empty means all.
nodePool: ""
# The body of a KubeSchedulerConfiguration v1, laid over the preset. The chart names the Lease.
config: {}

plugins:
  # Python source by file name: --set-file plugins.files.cheapest=cheapest.py
  files: {}
  # Or files in a ConfigMap of your own, in the release's namespace.
  existingConfigMap:
    name: ""
    files: []
  # Modules that are installed in your image.
  modules: []
  # Further ClusterRole rules, such as list and watch on a plugin's custom resource.
  rules: []

# Move running pods that have a better place to go. See docs/rescheduling.md.
rebalance:
  enabled: false
  # The pause between passes.
  every: 10m
  # Flags of `berth rebalance` by name: {reasons: "taint,bunched", min-age: 1h, max-moves: 5}.
  options: {}

# Create the PodGroup and ElasticQuota definitions where they are missing.
installCRDs: true
# Include Volcano's Queue and PodGroup in that, as a profile named volcano also does.
volcanoCRDs: false

# debug, info, warning or error.
logLevel: info
# text or json.
logFormat: text
# Further flags for `berth run`.
extraArgs: []
# For files that `config` names, such as an extender's certificates. As in a pod's spec.
extraVolumes: []
extraVolumeMounts: []

# One replica schedules, and the others stand by.
replicas: 2
resources:
  requests:
    cpu: 250m
    # Enough for 5,000 nodes and 150,000 pods, the most that Kubernetes supports.
    memory: 512Mi
  # There is no CPU limit, because throttling would delay every pod in the queue.
  limits:
    memory: 1Gi
# An existing PriorityClass for Berth's own pods. Empty creates one.
priorityClassName: ""
podDisruptionBudget:
  enabled: true
# Give Berth's requests kube-scheduler's priority at a busy API server.
flowSchemas:
  enabled: true

# Where Berth's own pods run.
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port. Empty means any.
  from: []
  # Egress rules. Empty leaves egress open. They must allow the API server's own addresses and
  # port, not the Service's: see `kubectl get endpointslice kubernetes --namespace default`.
  egress: []

# values-kube-prometheus-stack.yaml turns on these three.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

test:
  # For the pod of `helm test`, if every node in the pool is tainted.
  tolerations: []
