description: >
  About 400 unrelated single-pod workloads come and go, so a spread rule has nothing to spread.
  Every zone has ample capacity.
region: us-east-2
duration: 24h
load:
  - {workload: default/small, copies: {count: 250, lifetime: 2h}}
  - {workload: default/medium, copies: {count: 120, lifetime: 2h}}
  - {workload: default/large, copies: {count: 30, lifetime: 2h}}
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
          - {key: kubernetes.io/arch, operator: In, values: [amd64]}
          - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
          - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
          - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
          - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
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
  metadata: {name: small, namespace: default}
  spec:
    replicas: 1
    selector: {matchLabels: {app: small}}
    template:
      metadata: {labels: {app: small}}
      spec:
        containers: [{name: small, image: small, resources: {requests: {cpu: 250m, memory: 512Mi}}}]
  ---
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: medium, namespace: default}
  spec:
    replicas: 1
    selector: {matchLabels: {app: medium}}
    template:
      metadata: {labels: {app: medium}}
      spec:
        containers: [{name: medium, image: medium, resources: {requests: {cpu: 1, memory: 2Gi}}}]
  ---
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: large, namespace: default}
  spec:
    replicas: 1
    selector: {matchLabels: {app: large}}
    template:
      metadata: {labels: {app: large}}
      spec:
        containers: [{name: large, image: large, resources: {requests: {cpu: 2, memory: 6Gi}}}]
