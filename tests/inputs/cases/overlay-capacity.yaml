# Both pods get a node, with what the NodeOverlay declares.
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
        values: [amd64]
      - key: karpenter.k8s.aws/instance-category
        operator: In
        values: [c, m, r]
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
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: o}
spec:
  requirements:
  - key: karpenter.sh/nodepool
    operator: In
    values: [main]
  capacity: {hugepages-2Mi: 1Gi, example.com/fuse: '10'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 500m, memory: 256Mi, hugepages-2Mi: 512Mi}
          limits: {hugepages-2Mi: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fs, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: fs}
  template:
    metadata:
      labels: {app: fs}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 500m, memory: 256Mi, example.com/fuse: '1'}
          limits: {example.com/fuse: '1'}
