description: >
  One Spot pool for each of two zones, with equal weights, and 160 ARM64 replicas with no spread rule.
  The zone that Karpenter tries first is a little short of what they need.
region: eu-south-1
duration: 2h
shortages:
  - {zone: eu-south-1b, arch: arm64, vcpus: 168}
manifests: |
  apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: standard-az-a}
  spec:
    weight: 100
    limits: {cpu: 1000}
    disruption: {consolidateAfter: 15s}
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        requirements:
          - {key: kubernetes.io/arch, operator: In, values: [arm64, amd64]}
          - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
          - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
          - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
          - {key: topology.kubernetes.io/zone, operator: In, values: [eu-south-1a]}
  ---
  apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: standard-az-b}
  spec:
    weight: 100
    limits: {cpu: 1000}
    disruption: {consolidateAfter: 15s}
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        requirements:
          - {key: kubernetes.io/arch, operator: In, values: [arm64, amd64]}
          - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
          - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
          - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
          - {key: topology.kubernetes.io/zone, operator: In, values: [eu-south-1b]}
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
    replicas: 160
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        nodeSelector: {kubernetes.io/arch: arm64}
        containers: [{name: web, image: web, resources: {requests: {cpu: 1, memory: 1Gi}}}]
