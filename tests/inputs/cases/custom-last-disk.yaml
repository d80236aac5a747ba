# In a Custom class the last disk mapping holds the pods, so a pod that asks for 100Gi gets a node.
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
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: prod-node
  amiSelectorTerms:
  - {id: ami-0123456789abcdef0}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: prod}
  amiFamily: Custom
  userData: |
    #!/bin/bash
    true
  blockDeviceMappings:
  - deviceName: /dev/sda1
    ebs: {volumeSize: 300Gi, volumeType: gp3}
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
          requests: {cpu: 500m, memory: 256Mi, ephemeral-storage: 100Gi}
