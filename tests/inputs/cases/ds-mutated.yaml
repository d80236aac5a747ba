# The DaemonSet's real pod asks for 1500m, so the Deployment needs an m6i.2xlarge.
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
      - key: karpenter.k8s.aws/instance-family
        operator: In
        values: [m6i]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: prod-node
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
---
apiVersion: v1
kind: Node
metadata:
  name: n
  labels: {kubernetes.io/hostname: n, topology.kubernetes.io/zone: us-west-2a, kubernetes.io/arch: amd64, kubernetes.io/os: linux, node.kubernetes.io/instance-type: m6i.xlarge}
spec:
  taints: []
status:
  allocatable: {cpu: 1500m, memory: 15Gi, pods: '58'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d, namespace: default}
spec:
  selector:
    matchLabels: {app: d}
  template:
    metadata:
      labels: {app: d}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: d-x
  namespace: default
  labels: {app: d}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}
spec:
  containers:
  - name: c
    image: example.invalid/c
    resources:
      requests: {cpu: 1500m, memory: 64Mi}
  nodeName: n
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: w, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: w}
  template:
    metadata:
      labels: {app: w}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: '3', memory: 256Mi}
