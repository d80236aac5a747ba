# As installed, spotlevel only observes: it launches nothing and changes no Node.

image:
  # Required. Build the image from deploy/Dockerfile and push it to a registry of yours.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# spotlevel.yaml, as in docs/configuration.md. The rights that the chart grants follow from it.
# The chart sets `listen`, `state`, `pools` and `cluster.namespace` itself. A change here restarts the pods.
config:
  cluster:
    observe: true

# Karpenter or eksctl pool files by name, as in `--set-file pools.general=general.yaml`.
# They are kept in a Secret. A change here is reloaded without a restart.
pools: {}

# Other files that `config` refers to by name, such as profiles and benchmark results.
files: {}

# Follows the pods with virtual nodes, and writes nothing. It takes no Lease, so it runs as one replica.
dryRun: false

replicas: 2
port: 19723
# Set this where pods have IPv6 addresses.
ipv6: false
logFormat: json

# A Secret of yours whose key `token` lets the replicas read each other's status. By default the chart makes one.
# Set this if a tool renders the chart with `helm template`, which would make a new token each time.
tokenSecret: ""

serviceAccount:
  # For IRSA, set eks.amazonaws.com/role-arn. EKS Pod Identity needs no annotation.
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

env: []
podAnnotations: {}
podLabels: {}
priorityClassName: system-cluster-critical
# The node's resolver, so that spotlevel can launch the node that the cluster's DNS is waiting for.
dnsPolicy: Default
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}

# These two need the Prometheus operator. Give them the labels that your Prometheus selects on.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your team reads docs/runbook.md. Each alert links to its entry there.
  runbookUrl: docs/runbook.md

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
