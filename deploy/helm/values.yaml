# As installed, spotlevel only observes: it launches nothing and changes no Node.

image:
  # Required. Build the image from deploy/Dockerfile and push it to a registry of yours.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Pins the image, as in sha256:0123...
  digest: ""
  pullPolicy: IfNotPresent
  # The top-level imagePullSecrets and global.imagePullSecrets are added to these.
  pullSecrets: []

# spotlevel.yaml, as in docs/configuration.md. The rights that the chart grants follow from it. The chart sets
# `listen`, `state`, `pools`, `cluster.namespace`, `steer.listen` and `steer.tls` itself. A change here restarts the pods.
config:
  cluster:
    observe: true

# Karpenter or eksctl pool files by name, as in `--set-file pools.general=general.yaml`.
# They are kept in a Secret. A change here is reloaded without a restart.
pools: {}

# Other files that `config` refers to by name, such as profiles and benchmark results.
files: {}

# Shows what provisioning or steering would do, and writes nothing. It takes no Lease, so it runs as one replica.
dryRun: false

replicas: 2
port: 19723
# Set this where pods have IPv6 addresses.
ipv6: false
logFormat: json
# error, warn, info, debug or trace. The default is info.
logLevel: ""

# A Secret of yours whose key `token` lets the replicas read each other's status. By default the chart makes one.
# Set this if a tool renders the chart with `helm template`, which would make a new token each time.
tokenSecret: ""

# The admission webhook, which is installed when config.steer.enabled is set.
# By default the chart makes its certificate, and keeps it across upgrades.
webhook:
  port: 19724
  # After this long, a NodeClaim goes through unchanged.
  timeoutSeconds: 2
  # For the MutatingWebhookConfiguration.
  annotations: {}
  certManager:
    enabled: false
    # By default, a self-signed Issuer that the chart makes.
    issuerRef: {}
  # A Secret of yours with tls.crt and tls.key for the name FULLNAME.NAMESPACE.svc.
  tlsSecret: ""
  # The authority that signed it, as PEM. By default, that Secret's ca.crt.
  caBundle: ""

# A PersistentVolumeClaim for config.history.dir. Without one, that folder lasts as long as its pod.
persistence:
  enabled: false
  existingClaim: ""
  storageClass: ""
  # More than one replica needs ReadWriteMany.
  accessMode: ReadWriteOnce
  size: 1Gi

# Objects are named after the release. With nameOverride, or in a parent chart, they are named RELEASE-NAME.
nameOverride: ""
fullnameOverride: ""
# For every object.
additionalLabels: {}
additionalAnnotations: {}

serviceAccount:
  # With false, `name` is an account of yours, to which the chart binds its roles.
  create: true
  name: ""
  # For IRSA, set eks.amazonaws.com/role-arn. EKS Pod Identity needs no annotation.
  annotations: {}
additionalClusterRoleRules: []

service:
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
sidecarContainers: []
podAnnotations: {}
podLabels: {}
# Each key replaces the chart's own, which meet the `restricted` Pod Security Standard.
podSecurityContext: {}
securityContext: {}

priorityClassName: system-cluster-critical
# The node's resolver, so that spotlevel can launch the node that the cluster's DNS is waiting for.
dnsPolicy: Default
dnsConfig: {}
# Set this where the control plane cannot reach pods' addresses, as with an overlay network on EKS.
hostNetwork: false
schedulerName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# The chart adds a rule that keeps the pods off spotlevel's own nodes.
# A podAntiAffinity term with no labelSelector selects spotlevel's pods.
affinity: {}
# By default the replicas must spread over zones, and prefer different nodes. [] turns that off.
# A constraint with no labelSelector selects spotlevel's pods.
topologySpreadConstraints: null

# By default a new pod must be Ready before an old one stops. With steering the old pods stop first.
strategy: {}
revisionHistoryLimit: 10
terminationGracePeriodSeconds: 30
# Made when there is more than one replica.
podDisruptionBudget:
  name: ""
  maxUnavailable: 1

# These two need the Prometheus operator. Give them the labels that your Prometheus selects on.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  relabelings: []
  metricRelabelings: []
  # Further fields of the endpoint, such as scrapeTimeout.
  endpointConfig: {}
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
