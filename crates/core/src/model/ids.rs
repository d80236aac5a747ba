//! Names and IDs as distinct types, so that a zone's name cannot stand in for its ID.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

ids! {
    RegionName,
    /// `eu-south-1a`. The same name is a different site in another account.
    ZoneName,
    /// `eus1-az1`. The same site in every account.
    ZoneId,
    /// `m7g.xlarge`.
    TypeName,
    InstanceId,
    SubnetId,
    SecurityGroupId,
    ImageId,
    TemplateName,
    /// Makes a launch safe to resend. One token never covers two different requests.
    ClientToken,
    IntentId,
    ClusterName,
    PoolName,
    ClassName,
    ProfileName,
    /// The nodes that are balanced together.
    GroupName,
    NodeName,
    Namespace,
    /// The name of a Kubernetes object that has no type of its own here.
    ObjectName,
    /// Tells apart Kubernetes objects that reuse a name.
    Uid,
    /// A Kubernetes resourceVersion, for compare-and-swap.
    Revision,
    /// `nvidia.com/gpu`.
    ResourceName,
    /// `ebs.csi.aws.com`.
    DriverName,
    /// One running copy of the daemon.
    ReplicaName,
}

impl TypeName {
    /// `m7g` for `m7g.xlarge`.
    pub fn family(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(family, _)| family)
    }
}

/// A namespaced Kubernetes object, written `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct ObjectKey {
    pub namespace: Namespace,
    pub name: ObjectName,
}

impl ObjectKey {
    pub fn new(namespace: impl Into<Namespace>, name: impl Into<ObjectName>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl std::str::FromStr for ObjectKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() && !name.contains('/') => {
                Ok(Self::new(namespace, name))
            }
            _ => Err(format!("`{text}` is not of the form NAMESPACE/NAME")),
        }
    }
}

impl TryFrom<String> for ObjectKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ObjectKey> for String {
    fn from(key: ObjectKey) -> Self {
        key.to_string()
    }
}
