# Three nodes and their pods, cut down from what `kubectl get nodes,pods -o yaml` prints.
---
apiVersion: v1
kind: Node
metadata:
  name: spot-a
  labels:
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: m6g.xlarge
    topology.kubernetes.io/zone: eu-south-1a
    karpenter.sh/capacity-type: spot
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 58}
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: spot-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: spot-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-2, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: spot-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: on-demand-a
  labels:
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: m6g.xlarge
    topology.kubernetes.io/zone: eu-south-1a
    karpenter.sh/capacity-type: on-demand
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 58}
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-3, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: on-demand-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-4, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: on-demand-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-5, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: on-demand-a
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: spot-b
  labels:
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: m6g.xlarge
    topology.kubernetes.io/zone: eu-south-1b
    karpenter.sh/capacity-type: spot
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 58}
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-6, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
spec:
  nodeName: spot-b
  nodeSelector: {kubernetes.io/arch: arm64}
  containers: [{name: web, resources: {requests: {cpu: 1}}}]
