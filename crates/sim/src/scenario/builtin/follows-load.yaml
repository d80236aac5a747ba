description: >
  One service under a HorizontalPodAutoscaler on CPU, whose load rises and falls. With --hardware,
  it needs fewer replicas on faster nodes. Every zone has ample capacity.
region: us-east-2
duration: 12h
load:
  - {workload: default/web, cycle: {period: 6h, low: 80, high: 200}}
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
  metadata: {name: web, namespace: default}
  spec:
    replicas: 80
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, image: web, resources: {requests: {cpu: 500m, memory: 768Mi}}}]
  ---
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: web, namespace: default}
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    minReplicas: 3
    maxReplicas: 1000
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
