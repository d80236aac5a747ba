//! The calls that the simulated API server takes, and the ways in which they can fail.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_engine::cluster::ClusterError;

/// A method of the Cluster seam.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterOp {
    Identity,
    ListPods,
    PatchNode,
    AnnotateNodeClaim,
    DeleteNode,
    Evict,
    DeletePod,
    StartBenchmark,
    ReadBenchmark,
    Publish,
    ReadDocument,
    WriteDocument,
    ReadLease,
    WriteLease,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterFault {
    /// The call has no effect.
    Fail(ClusterError),
    /// The call takes effect, and then fails as unavailable.
    LoseReply,
    /// The call takes effect this much later.
    Delay(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub at: Timestamp,
    pub operation: ClusterOp,
    /// A node's name, or `namespace/name`.
    pub subject: String,
}
