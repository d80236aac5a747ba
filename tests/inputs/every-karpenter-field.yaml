# Every Karpenter field that spotlevel honours.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
  annotations:
    spotlevel/balance-group: jobs
    spotlevel/work-mix: json=3, compression
spec:
  weight: 10
  limits: {cpu: 100, memory: 400Gi, nodes: 12, nvidia.com/gpu: 2}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: Never
    budgets:
      - nodes: 20%
      - {nodes: 0, reasons: [Drifted], schedule: 0 9 * * mon-fri, duration: 8h}
  template:
    metadata:
      labels: {team: data, tier: 1}
      annotations: {owner: data}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: batch}
      expireAfter: 168h
      terminationGracePeriod: 1h30m
      taints: [{key: batch, value: true, effect: NoSchedule}]
      startupTaints: [{key: example.com/warming, effect: NoExecute}]
      requirements:
        - {key: eks.amazonaws.com/instance-category, operator: In, values: [c, m, r], minValues: 2}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Gte, values: [4]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lte, values: ["8"]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: [5]}
        - {key: karpenter.k8s.aws/instance-memory, operator: Lt, values: [70000]}
        - {key: karpenter.k8s.aws/instance-local-nvme, operator: Exists}
        - {key: karpenter.k8s.aws/instance-gpu-count, operator: DoesNotExist}
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: topology.kubernetes.io/zone, operator: NotIn, values: [us-east-2c]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: batch
  annotations:
    spotlevel/reserved-interfaces: "1"
spec:
  amiFamily: AL2023
  amiSelectorTerms:
    - alias: al2023@v20260101
    - {name: golden-*, owner: self}
    - ssmParameter: /images/golden
  instanceProfile: batch-node
  subnetSelectorTerms: [{id: subnet-1}, {tags: {tier: private}}]
  securityGroupSelectorTerms: [{name: nodes}]
  associatePublicIPAddress: false
  detailedMonitoring: true
  instanceStorePolicy: RAID0
  metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 2, httpTokens: required}
  tags: {cost-centre: 0042}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      rootVolume: true
      ebs: {volumeSize: 100G, volumeType: gp3, iops: 4000, throughput: 250, encrypted: true, kmsKeyID: key, snapshotID: snap-1}
  kubelet:
    maxPods: 40
    podsPerCore: 8
    kubeReserved: {cpu: 0.2}
    systemReserved: {memory: 100Mi}
    evictionHard: {memory.available: 5%}
    evictionSoft: {memory.available: 10%}
    evictionSoftGracePeriod: {memory.available: 1m}
    evictionMaxPodGracePeriod: 60
    imageGCHighThresholdPercent: 80
    imageGCLowThresholdPercent: "60"
    cpuCFSQuota: false
    clusterDNS: [169.254.20.10]
  userData: |
    #!/bin/bash
    echo "${NOT_FOR_SPOTLEVEL}"
