# The limit leaves one node, which goes to z-high.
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
      - key: node.kubernetes.io/instance-type
        operator: In
        values: [m6i.xlarge]
  limits: {cpu: 4}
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
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: a-low, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: a-low}
  template:
    metadata:
      labels: {app: a-low}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 3500m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: z-high, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: z-high}
  template:
    metadata:
      labels: {app: z-high}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: '3', memory: 256Mi}
      priorityClassName: high
