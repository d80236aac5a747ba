//! Plain data shared by every part: zones, types, pools, pods and nodes. No I/O.

mod brakes;
mod capacity;
mod catalogue;
mod cluster_state;
pub mod duration;
mod evidence;
mod expected_cost;
mod ids;
pub mod labels;
mod launch_template;
mod market;
mod modelled_price;
mod money;
mod node;
mod node_claim;
mod node_class;
mod overlay;
mod performance;
mod pod;
mod pod_network;
mod pool;
mod pool_object;
mod removal;
mod resolved_class;
mod resources;
mod selector;
mod storage;
pub mod tags;
mod taint;
mod weights;

pub use brakes::{Brake, BrakeKind, BrakeSummary, Brakes, Pause, Retirement};
pub use capacity::{EFA, POD_ENI, TYPE_RESOURCES};
pub use catalogue::{Arch, CapacityType, Catalogue, Device, InstanceType, Offering, QuotaClass, Zone};
pub use cluster_state::{Change, ClusterState, Stored};
pub use evidence::{Evidence, FailureReason, LaunchSource};
pub use expected_cost::AT_RISK_COST;
pub use ids::{
    ClassName, ClientToken, ClusterName, DriverName, GroupName, ImageId, InstanceId, IntentId, Namespace,
    NodeName, ObjectKey, ObjectName, PoolName, ProfileName, RegionName, ReplicaName, ResourceName, Revision,
    SecurityGroupId, SubnetId, TemplateName, TypeName, Uid, ZoneId, ZoneName,
};
pub use labels::Labels;
pub use launch_template::LaunchTemplate;
pub use market::{Market, OnDemandPrices, SpotPrices};
pub use modelled_price::modelled_price;
pub use money::{Usd, UsdPerHour};
pub use node::{FINALIZER, Node};
pub use node_claim::{CapacityError, NodeClaim, POOL_HASH_ANNOTATION};
pub use node_class::{
    Disk, ImageFamily, ImageTerm, Kubelet, MetadataOptions, NodeClass, NodeIdentity, ResourceTerm, Tags,
    UserDataKubelet,
};
pub use overlay::Overlay;
pub use performance::{
    Measurement, Performance, Scores, WORK_LABEL, WorkMix, WorkRate, distance_from_compared_size,
};
pub use pod::{
    DaemonSet, HostPort, Placement, Pod, PodBudget, PodOwner, PodSpec, PodTerm, Preference, Spread,
    WorkloadId,
};
pub use pod_network::{PodAddresses, VpcCni};
pub use pool::{
    Allowance, Budget, BudgetReason, Consolidation, Disruption, Pool, RefusedField, TypePattern, Window,
    group_of,
};
pub use pool_object::{PoolObjectKey, PoolObjectKind, PoolObjects};
pub use removal::Removal;
pub use resolved_class::{ClusterInfo, Image, ImageVariant, ResolvedClass, Subnet};
pub use resources::{GIB, MIB, Resources, parse_quantity};
pub use selector::{Operator, Requirement, Selector};
pub use storage::{Claim, EBS_DRIVER, NodeDrivers, StorageClass, Volume};
pub use taint::{Taint, TaintEffect, Toleration};
pub use weights::{
    Grounds, Outlook, Risk, RiskCause, SubsetOutlook, TypeSubset, WeightSource, Weights, ZoneOutlook,
};
