# Every eksctl field that spotlevel honours.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: prod
  region: us-east-2
  tags: {env: prod}
availabilityZones: [us-east-2a, us-east-2b]
vpc:
  subnets:
    private:
      us-east-2a: {id: subnet-a}
      second: {id: subnet-b, az: us-east-2b}
managedNodeGroups:
  - name: web
    instanceTypes: [m6g.large, m7g.large, c6g.large, c7g.large, r6g.large]
    spot: true
    minSize: 0
    maxSize: "20"
    privateNetworking: true
    subnets: [second]
    labels: {role: web}
    taints: [{key: web, value: "true", effect: NoSchedule}]
    tags: {team: web}
    instanceName: web-node
    amiFamily: AmazonLinux2023
    iam: {instanceRoleARN: "arn:aws:iam::111122223333:role/eks/web-node"}
    securityGroups: {attachIDs: [sg-web]}
    volumeSize: 50
    volumeType: gp3
    volumeIOPS: 4000
    volumeThroughput: 200
    volumeEncrypted: true
    volumeKmsKeyID: key
    additionalVolumes: [{volumeName: /dev/xvdf, volumeSize: 10}]
    maxPodsPerNode: 25
    disableIMDSv1: true
    disablePodIMDS: false
    enableDetailedMonitoring: true
    preBootstrapCommands: ['echo "${NOT_FOR_SPOTLEVEL}"']
    overrideBootstrapCommand: |
      apiVersion: node.eks.aws/v1alpha1
      kind: NodeConfig
      spec: {containerd: {config: ""}}
nodeGroups:
  - name: selected
    instanceSelector: {vCPUs: 4, memory: 16GiB, gpus: 0, cpuArchitecture: x86_64}
    instancesDistribution: {onDemandBaseCapacity: 0, onDemandPercentageAboveBaseCapacity: 0}
    minSize: 1
    desiredCapacity: 1
    maxSize: 5
    taints: {dedicated: "db:NoExecute", bare: NoSchedule}
    ami: ami-123
    amiFamily: Bottlerocket
    iam: {instanceProfileARN: "arn:aws:iam::111122223333:instance-profile/db"}
    kubeletExtraConfig: {systemReserved: {cpu: 300m}}
    bottlerocket:
      enableAdminContainer: true
      settings: {motd: hello}
