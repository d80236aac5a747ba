description: >
  A daily load cycle over capacity built from recordings, in which all of a zone's types follow one series.
duration: 168h
replay: {typeOffsets: false, sharedOutages: 1}
load:
  - {workload: default/web, cycle: {period: 24h, low: 120, high: 360}}
manifests: |
  apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: general}
  spec:
    disruption: {consolidateAfter: 5m}
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        requirements:
          - {key: kubernetes.io/arch, operator: In, values: [arm64]}
          - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
          - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
          - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
          - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
  ---
  apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  metadata: {name: default}
  spec:
    role: node
    amiSelectorTerms: [{alias: al2023@latest}]
    subnetSelectorTerms: [{tags: {karpenter.sh/discovery: simulated}}]
    securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: simulated}}]
  ---
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: default}
  spec:
    replicas: 120
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        nodeSelector: {kubernetes.io/arch: arm64}
        containers: [{name: web, image: web, resources: {requests: {cpu: 1, memory: 1Gi}}}]
