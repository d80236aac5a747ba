//! Every field of a pool file that spotlevel knows and does not honour. The manual prints this table.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The node would be less safe or less able than its file asks, so the pool launches none.
    Refused,
    /// The field draws a warning.
    Harmless,
}

/// What a row's paths start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    NodePool,
    NodeClass,
    NodeGroup,
    ClusterConfig,
    Any,
}

#[derive(Clone, Copy, Debug)]
pub struct Unhonoured {
    pub object: Object,
    /// `[]` stands for each item of a list.
    pub paths: &'static [&'static str],
    /// The values that the row is about, which its reader looks for. Empty for all that ask for anything.
    pub when: &'static str,
    pub verdict: Verdict,
    /// What happens instead, or the fix.
    pub note: &'static str,
}

/// A row with a name and a condition is reported by its reader. The others need no code.
macro_rules! table {
    ($($object:ident $paths:tt $(as $name:ident if $when:literal)? => $verdict:ident, $note:literal;)+) => {
        pub const UNHONOURED: &[Unhonoured] = &[$(table!(@row $object $paths $verdict $note $($when)?)),+];
        $(table!(@name $object $paths $verdict $note $($name $when)?);)+
    };
    (@row $object:ident $paths:tt $verdict:ident $note:literal $($when:literal)?) => {
        Unhonoured {
            object: Object::$object,
            paths: &$paths,
            when: concat!($($when)?),
            verdict: Verdict::$verdict,
            note: $note,
        }
    };
    (@name $object:ident $paths:tt $verdict:ident $note:literal) => {};
    (@name $object:ident $paths:tt $verdict:ident $note:literal $name:ident $when:literal) => {
        pub(crate) const $name: Unhonoured = table!(@row $object $paths $verdict $note $when);
    };
}

table! {
    NodePool ["spec.template.spec.kubelet"] as V1_POOL_KUBELET if "in v1"
        => Refused, "v1 has kubelet settings in the EC2NodeClass, so move them there";
    NodePool ["metadata.annotations"] as CONVERTED_KUBELET if "with `compatibility.karpenter.sh/v1beta1-kubelet-conversion`"
        => Refused, "move these kubelet settings to the EC2NodeClass, and remove the annotation";
    NodePool ["spec.template.spec.nodeClassRef.kind"] as OTHER_CLASS_KIND if "other than `EC2NodeClass`"
        => Harmless, "only an EC2NodeClass of that name is used";
    NodePool ["spec.template.spec.requirements[].values"] as RESERVED_CAPACITY if "with the capacity type `reserved`"
        => Harmless, "`reserved` is skipped, and nodes are of the pool's other capacity types";
    NodePool ["spec.template.spec.requirements[].values"] as NEEDLESS_VALUES if "beside `Exists` or `DoesNotExist`"
        => Harmless, "this operator takes no values";
    NodePool ["spec.template.spec.requirements[].minValues"] as SINGLE_VALUED if "on a label that the instance type does not decide"
        => Harmless, "each launch is for one zone, one capacity type and one value of each custom label";
    NodePool ["spec.disruption.consolidationPolicy"] as BALANCED if "set to `Balanced`"
        => Harmless, "Balanced is taken as WhenEmptyOrUnderutilized";

    NodeClass ["spec.amiSelectorTerms[].alias"] as OTHER_ALIAS if "of neither AL2023 nor Bottlerocket, in a `Custom` class"
        => Refused, "name the image by id, name, tags or ssmParameter";
    NodeClass ["spec.userData"] as UNREAD_USER_DATA if "with a pod limit or a reservation that cannot be read"
        => Refused, "nodes could hold less than is planned; write a plain value there, or state it among the kubelet settings too";
    NodeClass ["spec.placementGroupSelector"]
        => Refused, "nodes would be outside the placement group; remove it to accept that";
    NodeClass ["spec.networkInterfaces"]
        => Refused, "nodes would lack these interfaces; remove them to accept that";
    NodeClass ["spec.connectionTracking"]
        => Refused, "connections would have EC2's default timeouts; remove it to accept that";
    NodeClass ["spec.cpuOptions"]
        => Refused, "nodes would have EC2's default CPU options; remove it to accept that";
    NodeClass ["spec.capacityReservationSelectorTerms"]
        => Harmless, "no reservation is targeted, though EC2 still applies open ones";
    NodeClass ["spec.context"]
        => Harmless, "it is not sent to EC2";
    NodeClass ["spec.ipPrefixCount"]
        => Harmless, "the VPC CNI assigns prefixes once the node is up";
    NodeClass ["spec.blockDeviceMappings[].ebs.volumeInitializationRate"]
        => Harmless, "the snapshot loads at EBS's default rate";

    NodeGroup ["launchTemplate"]
        => Refused, "nodes would lack all that the template holds; write that in the group or an EC2NodeClass instead";
    NodeGroup ["ami"] as OTHER_IMAGE if "other than an ID, `resolve:ssm:NAME`, `auto`, `auto-ssm` or `static`"
        => Refused, "give the image's ID, or resolve:ssm:NAME";
    NodeGroup ["instancesDistribution.onDemandBaseCapacity", "instancesDistribution.onDemandPercentageAboveBaseCapacity"]
        as ON_DEMAND_SHARE if "when they mix Spot and on-demand"
        => Refused, "no share of a group is kept on-demand; split it into an on-demand group and a Spot group";
    NodeGroup ["instancesDistribution.maxPrice"] as MAX_PRICE if "in a group with Spot nodes"
        => Refused, "a Spot node could cost up to its on-demand price; remove it, and list only types that you would pay for";
    NodeGroup ["iam.instanceRolePermissionsBoundary"] as PERMISSIONS_BOUNDARY if "when the group names no role"
        => Refused, "the node class's role may lack this boundary; name a role that has it in iam.instanceRoleName";
    NodeGroup ["securityGroups.withShared"] as WITHOUT_SHARED_GROUP if "set to `false`, unless `attachIDs` alone is asked for"
        => Refused, "the node class's groups may include the shared one; list every group in attachIDs, and set withLocal to false";
    NodeGroup ["preBootstrapCommands", "overrideBootstrapCommand"] as BOTTLEROCKET_SCRIPT if "on Bottlerocket"
        => Refused, "Bottlerocket runs no scripts; use a bootstrap container";
    NodeGroup ["bottlerocket"] as STRAY_BOTTLEROCKET if "on another family"
        => Refused, "it needs amiFamily: Bottlerocket";
    NodeGroup ["containerRuntime"] as OTHER_RUNTIME if "other than `containerd`"
        => Refused, "nodes would run containerd; remove it to accept that";
    NodeGroup ["asgSuspendProcesses"] as FROZEN_GROUP if "with `Launch` or `Terminate`"
        => Refused, "spotlevel both launches and ends nodes; remove it to accept that";
    NodeGroup ["placement", "outpostARN", "capacityReservation.capacityReservationTarget", "instanceMarketOptions"]
        => Refused, "nodes would be launched on ordinary capacity, anywhere in their zone; remove it to accept that";
    NodeGroup ["efaEnabled", "enclaveEnabled", "cpuCredits"]
        => Refused, "nodes would have EC2's default instead; remove it to accept that";
    NodeGroup ["classicLoadBalancerNames", "targetGroupARNs"]
        => Refused, "nodes would get no traffic from it; register them another way, such as a TargetGroupBinding, and remove it";
    NodeGroup ["iam.attachPolicyARNs", "iam.attachPolicy", "iam.withAddonPolicies"] as IAM_POLICIES if "when they ask for a policy"
        => Harmless, "spotlevel changes nothing in IAM, so see that the nodes' role has these policies";
    NodeGroup ["desiredCapacity"] as DESIRED_CAPACITY if "other than `minSize`"
        => Harmless, "the group keeps minSize nodes, and grows when pods wait";
    NodeGroup ["ssh"]
        => Harmless, "nodes get no SSH key, and no port is opened";
    NodeGroup ["ebsOptimized"]
        => Harmless, "each type has its default, which is on for all current types";
    NodeGroup ["capacityReservation.capacityReservationPreference"]
        => Harmless, "EC2 applies any open reservation that matches";
    NodeGroup ["instancesDistribution.spotAllocationStrategy", "instancesDistribution.spotInstancePools", "instancesDistribution.capacityRebalance"]
        => Harmless, "spotlevel chooses among Spot offerings by its own measurements";
    NodeGroup ["nodeRepairConfig", "updateConfig.updateStrategy"]
        => Harmless, "spotlevel replaces broken and outdated nodes by its own rules";
    NodeGroup ["asgSuspendProcesses", "asgMetricsCollection", "propagateASGTags", "disableASGTagPropagation"]
        => Harmless, "spotlevel's nodes are in no Auto Scaling group";

    ClusterConfig ["outpost"]
        => Refused, "nodes would be launched outside the Outpost";
    ClusterConfig [
        "accessConfig", "addons", "addonsConfig", "autoModeConfig", "capabilities", "cloudWatch",
        "controlPlaneScalingConfig", "deletionProtection", "fargateProfiles", "gitops", "iam", "iamIdentityMappings",
        "identityProviders", "karpenter", "kubernetesNetworkConfig", "privateCluster", "remoteNetworkConfig",
        "secretsEncryption", "upgradePolicy", "zonalShiftConfig"
    ] => Harmless, "it sets up the cluster, which spotlevel takes as it finds it";
    ClusterConfig [
        "vpc.autoAllocateIPv6", "vpc.clusterEndpoints", "vpc.controlPlaneOnPrivateSubnets",
        "vpc.controlPlaneSecurityGroupIDs", "vpc.controlPlaneSubnetIDs", "vpc.extraCIDRs", "vpc.extraIPv6CIDRs",
        "vpc.hostnameType", "vpc.ipv6Cidr", "vpc.ipv6Pool", "vpc.manageSharedNodeSecurityGroupRules", "vpc.nat",
        "vpc.publicAccessCIDRs", "vpc.securityGroup", "vpc.sharedNodeSecurityGroup"
    ] => Harmless, "it sets up the network; nodes get the security groups of their node class and attachIDs";

    Any ["maxPods", "podsPerCore", "kubeReserved", "systemReserved"] as KUBELET_EXPRESSION if "as an expression"
        => Refused, "expressions are not evaluated; give a plain amount";
    Any ["reservedSystemCPUs"] as RESERVED_CPUS if "among the kubelet settings"
        => Refused, "nodes would hold less than is planned; reserve CPU with systemReserved";
    Any ["registerWithTaints"] as KUBELET_TAINTS if "among the kubelet settings, or taints in AL2023 or Bottlerocket user data"
        => Refused, "nodes register with their pool's taints; move these there";
    Any ["labels", "requirements"] as UNKNOWN_LABEL if "with an unknown key under Karpenter's domains, or one slip from a well-known key"
        => Refused, "it would not restrict which machines are launched";
    Any ["labels", "requirements"] as UNKNOWN_EKS_LABEL if "with an unknown key under `eks.amazonaws.com`"
        => Harmless, "it is taken as a label of your own, which says nothing of the machine";
    Any ["spec.price", "spec.priceAdjustment"] as OVERLAY_PRICE if "in a NodeOverlay"
        => Harmless, "types are ranked by EC2's prices; keep a pool off a type with its requirements";
    Any ["tags"] as RESERVED_TAG if "under `karpenter.sh/`, `karpenter.k8s.aws/`, `spotlevel/` or `aws:`"
        => Harmless, "it is left off the instances, since tags with this prefix say who owns them";
    Any ["annotations"] as UNKNOWN_ANNOTATION if "with an unknown key under `spotlevel/`"
        => Harmless, "spotlevel reads no such annotation on this object";
}
