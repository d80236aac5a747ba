# Under custom networking, 9 free addresses in each subnet are enough for all 100 pods.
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
metadata:
  name: default
  annotations: {spotlevel/reserved-interfaces: '1'}
spec:
  role: prod-node
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d0, namespace: default}
spec:
  selector:
    matchLabels: {app: d0}
  template:
    metadata:
      labels: {app: d0}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d1, namespace: default}
spec:
  selector:
    matchLabels: {app: d1}
  template:
    metadata:
      labels: {app: d1}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d2, namespace: default}
spec:
  selector:
    matchLabels: {app: d2}
  template:
    metadata:
      labels: {app: d2}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d3, namespace: default}
spec:
  selector:
    matchLabels: {app: d3}
  template:
    metadata:
      labels: {app: d3}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d4, namespace: default}
spec:
  selector:
    matchLabels: {app: d4}
  template:
    metadata:
      labels: {app: d4}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d5, namespace: default}
spec:
  selector:
    matchLabels: {app: d5}
  template:
    metadata:
      labels: {app: d5}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d6, namespace: default}
spec:
  selector:
    matchLabels: {app: d6}
  template:
    metadata:
      labels: {app: d6}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d7, namespace: default}
spec:
  selector:
    matchLabels: {app: d7}
  template:
    metadata:
      labels: {app: d7}
    spec:
      containers:
      - name: c
        image: example.invalid/c
        resources:
          requests: {cpu: 10m, memory: 16Mi}
      hostNetwork: true
      tolerations:
      - {operator: Exists}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 100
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
          requests: {cpu: 100m, memory: 128Mi}
