AWSTemplateFormatVersion: "2010-09-09"
Description: IAM policies, a role and the interruption queue for spotlevel in one cluster

Parameters:
  ClusterName:
    Type: String
    Description: cluster.name in spotlevel.yaml. The policies allow ending only what carries it as a tag.
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
  Mode:
    Type: String
    Description: Each mode includes those before it. The first two can launch and end nothing.
    AllowedValues: [observe, dry-run, probe, provision]
    Default: observe
  NodeRoleArns:
    Type: CommaDelimitedList
    Description: The roles that the node classes give to nodes. Needed for dry-run and provision.
    Default: ""
  ProbeRegions:
    Type: CommaDelimitedList
    Description: probes.regions in spotlevel.yaml. Only probes can be launched and ended there.
    Default: ""
  CloudWatchNamespace:
    Type: String
    Description: cloudwatch.namespace in spotlevel.yaml. Leave it empty unless cloudwatch.enabled is set.
    Default: ""
  Identity:
    Type: String
    Description: How the daemon gets the role. With none there is no role, and you attach the policies to your own.
    AllowedValues: [pod-identity, irsa, none]
    Default: pod-identity
  OidcProvider:
    Type: String
    Description: For irsa, the cluster's OIDC issuer without https://
    Default: ""
  Namespace:
    Type: String
    Description: The namespace of the Helm release
    Default: kube-system
  ServiceAccount:
    Type: String
    Default: spotlevel

Rules:
  ProvisioningNeedsNodeRoles:
    RuleCondition: {"Fn::Equals": [{Ref: Mode}, provision]}
    Assertions:
      - Assert: {"Fn::Not": [{"Fn::Contains": [{Ref: NodeRoleArns}, ""]}]}
        AssertDescription: Set NodeRoleArns to the roles that nodes run with.
  IrsaNeedsItsProvider:
    RuleCondition: {"Fn::Equals": [{Ref: Identity}, irsa]}
    Assertions:
      - Assert: {"Fn::Not": [{"Fn::Equals": [{Ref: OidcProvider}, ""]}]}
        AssertDescription: Set OidcProvider to the cluster's OIDC issuer.

Conditions:
  LooksUp: {"Fn::Not": [{"Fn::Equals": [{Ref: Mode}, observe]}]}
  Launches: {"Fn::Or": [{"Fn::Equals": [{Ref: Mode}, probe]}, {"Fn::Equals": [{Ref: Mode}, provision]}]}
  Provisions: {"Fn::Equals": [{Ref: Mode}, provision]}
  HasNodeRoles: {"Fn::Not": [{"Fn::Equals": [{"Fn::Join": ["", {Ref: NodeRoleArns}]}, ""]}]}
  HasProbeRegions: {"Fn::Not": [{"Fn::Equals": [{"Fn::Join": ["", {Ref: ProbeRegions}]}, ""]}]}
  LaunchesInProbeRegions: {"Fn::And": [{Condition: HasProbeRegions}, {Condition: Launches}]}
  PublishesMetrics: {"Fn::Not": [{"Fn::Equals": [{Ref: CloudWatchNamespace}, ""]}]}
  HasRole: {"Fn::Not": [{"Fn::Equals": [{Ref: Identity}, none]}]}
  UsesPodIdentity: {"Fn::Equals": [{Ref: Identity}, pod-identity]}

Resources:
  ObservePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: spotlevel reads the catalogue, prices and placement scores
      Roles: {"Fn::If": [HasRole, [{Ref: Role}], {Ref: "AWS::NoValue"}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadTheMarket
            Effect: Allow
            Action:
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeInstances
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeSpotPriceHistory
              - ec2:GetSpotPlacementScores
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: "AWS::Region"}}
          - Fn::If:
              - HasProbeRegions
              - Sid: ReadOtherMarkets
                Effect: Allow
                Action:
                  - ec2:DescribeAvailabilityZones
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeSpotPriceHistory
                  - ec2:GetSpotPlacementScores
                Resource: "*"
                Condition:
                  StringEquals: {"aws:RequestedRegion": {Ref: ProbeRegions}}
              - Ref: AWS::NoValue
          - Sid: DescribeTheCluster
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"}
          - Sid: ReadZonalShifts
            Effect: Allow
            Action: arc-zonal-shift:GetManagedResource
            Resource: "*"
            Condition:
              StringEquals:
                arc-zonal-shift:ResourceIdentifier:
                  Fn::Sub: arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          # Served from another region.
          - Sid: ReadOnDemandPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"
          - Fn::If:
              - PublishesMetrics
              - Sid: PublishMetrics
                Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*"
                Condition:
                  StringEquals: {"cloudwatch:namespace": {Ref: CloudWatchNamespace}}
              - Ref: AWS::NoValue

  LookUpPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: LooksUp
    Properties:
      Description: spotlevel looks up the cluster and what node classes select
      Roles: {"Fn::If": [HasRole, [{Ref: Role}], {Ref: "AWS::NoValue"}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ResolveSelectors
            Effect: Allow
            Action:
              - ec2:DescribeImages
              - ec2:DescribeLaunchTemplates
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: "AWS::Region"}}
          - Sid: ReadPublicImageParameters
            Effect: Allow
            Action: ssm:GetParameter
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*"}
          - Fn::If:
              - HasNodeRoles
              - Sid: FindInstanceProfiles
                Effect: Allow
                Action: iam:ListInstanceProfilesForRole
                Resource: {Ref: NodeRoleArns}
              - Ref: AWS::NoValue

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Launches
    Properties:
      Description: spotlevel launches instances tagged with its cluster, and ends only those
      Roles: {"Fn::If": [HasRole, [{Ref: Role}], {Ref: "AWS::NoValue"}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A launch carries no tags for these. Spot requests are tagged by the template, not by the fleet.
          - Sid: UseImagesAndNetworks
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:image/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
          - Sid: UseAndDeleteOwnTemplates
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*"}
            Condition:
              StringEquals: {"aws:ResourceTag/spotlevel/cluster": {Ref: ClusterName}}
          - Sid: CreateOnlyWithTheTag
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
            Condition:
              StringEquals: {"aws:RequestTag/spotlevel/cluster": {Ref: ClusterName}}
          - Sid: CreateTemplatesOnlyWithTheTag
            Effect: Allow
            Action: ec2:CreateLaunchTemplate
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*"}
            Condition:
              StringEquals: {"aws:RequestTag/spotlevel/cluster": {Ref: ClusterName}}
          # Tagging at any other time would let the role claim an instance and then end it.
          - Sid: TagOnlyWhileCreating
            Effect: Allow
            Action: ec2:CreateTags
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*"}
            Condition:
              StringEquals:
                aws:RequestTag/spotlevel/cluster: {Ref: ClusterName}
                ec2:CreateAction: [CreateFleet, RunInstances, CreateLaunchTemplate]
          - Sid: EndAndReadOwnInstances
            Effect: Allow
            Action: [ec2:TerminateInstances, ec2:GetConsoleOutput]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*"}
            Condition:
              StringEquals: {"aws:ResourceTag/spotlevel/cluster": {Ref: ClusterName}}

  # A cluster in another region may have the same name, so instances there must also be tagged as probes.
  ProbeRegionsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: LaunchesInProbeRegions
    Properties:
      Description: spotlevel launches probes in other regions, and ends only those
      Roles: {"Fn::If": [HasRole, [{Ref: Role}], {Ref: "AWS::NoValue"}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: LookUp
            Effect: Allow
            Action:
              - ec2:DescribeImages
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplates
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: ProbeRegions}}
          - Sid: ReadPublicImageParameters
            Effect: Allow
            Action: ssm:GetParameter
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"}
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: ProbeRegions}}
          - Sid: UseImagesAndNetworks
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:image/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:snapshot/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:security-group/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:subnet/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:spot-instances-request/*
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: ProbeRegions}}
          - Sid: UseAndDeleteOwnTemplates
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:launch-template/*"}
            Condition:
              StringEquals:
                aws:RequestedRegion: {Ref: ProbeRegions}
                aws:ResourceTag/spotlevel/cluster: {Ref: ClusterName}
          - Sid: CreateOnlyProbes
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:fleet/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:volume/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                aws:RequestedRegion: {Ref: ProbeRegions}
                aws:RequestTag/spotlevel/cluster: {Ref: ClusterName}
                aws:RequestTag/spotlevel/purpose: probe
          - Sid: CreateTemplatesOnlyWithTheTag
            Effect: Allow
            Action: ec2:CreateLaunchTemplate
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:launch-template/*"}
            Condition:
              StringEquals:
                aws:RequestedRegion: {Ref: ProbeRegions}
                aws:RequestTag/spotlevel/cluster: {Ref: ClusterName}
          - Sid: TagOnlyWhileCreating
            Effect: Allow
            Action: ec2:CreateTags
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:*/*"}
            Condition:
              StringEquals:
                aws:RequestedRegion: {Ref: ProbeRegions}
                aws:RequestTag/spotlevel/cluster: {Ref: ClusterName}
                ec2:CreateAction: [CreateFleet, RunInstances, CreateLaunchTemplate]
          - Sid: EndOnlyOwnProbes
            Effect: Allow
            Action: ec2:TerminateInstances
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:instance/*"}
            Condition:
              StringEquals:
                aws:RequestedRegion: {Ref: ProbeRegions}
                aws:ResourceTag/spotlevel/cluster: {Ref: ClusterName}
                aws:ResourceTag/spotlevel/purpose: probe

  ProvisionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Provisions
    Properties:
      Description: spotlevel gives nodes their role, and reads its interruption queue
      Roles: {"Fn::If": [HasRole, [{Ref: Role}], {Ref: "AWS::NoValue"}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Fn::If:
              - HasNodeRoles
              - Sid: PassNodeRoles
                Effect: Allow
                Action: iam:PassRole
                Resource: {Ref: NodeRoleArns}
                Condition:
                  StringEquals: {"iam:PassedToService": [ec2.amazonaws.com, ec2.amazonaws.com.cn]}
              - Ref: AWS::NoValue
          - Sid: ReadWarningsWithNoQueue
            Effect: Allow
            Action: ec2:DescribeSpotInstanceRequests
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": {Ref: "AWS::Region"}}
          - Sid: ReadTheQueue
            Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:ReceiveMessage, sqs:DeleteMessage]
            Resource: {"Fn::GetAtt": [Queue, Arn]}

  Role:
    Type: AWS::IAM::Role
    Condition: HasRole
    Properties:
      Description: {"Fn::Sub": "spotlevel in ${ClusterName}"}
      AssumeRolePolicyDocument:
        Fn::If:
          - UsesPodIdentity
          - Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Principal: {Service: pods.eks.amazonaws.com}
                Action: [sts:AssumeRole, sts:TagSession]
                Condition:
                  StringEquals:
                    aws:RequestTag/eks-cluster-name: {Ref: ClusterName}
                    aws:RequestTag/kubernetes-namespace: {Ref: Namespace}
                    aws:RequestTag/kubernetes-service-account: {Ref: ServiceAccount}
          # As text, because the provider's name is part of the keys.
          - Fn::Sub: |
              {
                "Version": "2012-10-17",
                "Statement": [{
                  "Effect": "Allow",
                  "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
                  "Action": "sts:AssumeRoleWithWebIdentity",
                  "Condition": {"StringEquals": {
                    "${OidcProvider}:aud": "sts.amazonaws.com",
                    "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"
                  }}
                }]
              }

  PodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: {Ref: ClusterName}
      Namespace: {Ref: Namespace}
      ServiceAccount: {Ref: ServiceAccount}
      RoleArn: {"Fn::GetAtt": [Role, Arn]}

  # Never share it: any other reader would take spotlevel's messages.
  Queue:
    Type: AWS::SQS::Queue
    Condition: Provisions
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # A Spot warning is of no use after two minutes, but a retirement should outlast a restart.
      MessageRetentionPeriod: 3600
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: Provisions
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTheseRulesSend
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - Fn::GetAtt: [SpotRule, Arn]
                  - Fn::GetAtt: [StateChangeRule, Arn]
                  - Fn::GetAtt: [RetirementRule, Arn]
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  SpotRule:
    Type: AWS::Events::Rule
    Condition: Provisions
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
      Targets: [{Id: spotlevel, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

  StateChangeRule:
    Type: AWS::Events::Rule
    Condition: Provisions
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets: [{Id: spotlevel, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

  RetirementRule:
    Type: AWS::Events::Rule
    Condition: Provisions
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets: [{Id: spotlevel, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

Outputs:
  RoleArn:
    Condition: HasRole
    Description: For irsa, the value of the service account's eks.amazonaws.com/role-arn annotation
    Value: {"Fn::GetAtt": [Role, Arn]}
  InterruptionQueue:
    Condition: Provisions
    Description: interruptionQueue in spotlevel.yaml
    Value: {"Fn::GetAtt": [Queue, QueueName]}
