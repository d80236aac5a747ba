# A Custom class registers karpenter.sh/unregistered, as Karpenter requires of it.
# The provisioner must remove that taint, so that web runs.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: main}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values: [spot]
      - key: kubernetes.io/arch
        operator: In
        values: [arm64]
      - key: karpenter.k8s.aws/instance-family
        operator: In
        values: [m6g]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: prod-node
  amiSelectorTerms:
  - {name: amazon-eks-node-al2023-*}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  amiFamily: Custom
  userData: |
    apiVersion: node.eks.aws/v1alpha1
    kind: NodeConfig
    spec:
      cluster:
        apiServerEndpoint: ENDPOINT
        certificateAuthority: CA
        cidr: 10.100.0.0/16
        name: prod
      kubelet:
        config:
          registerWithTaints:
          - effect: NoExecute
            key: karpenter.sh/unregistered
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 500m, memory: 256Mi}
