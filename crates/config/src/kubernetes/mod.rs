//! From the JSON of API objects to the model. Each struct names only the fields that spotlevel reads.

mod admission;
mod affinity;
mod autoscaler;
mod config_map;
mod controller_labels;
mod kind;
mod manifest;
mod metadata;
mod node;
mod node_claim;
mod pod;
mod requests;
mod selectors;
mod sharing;
mod storage;
mod vpc_cni;
mod workload;

pub use config_map::ConfigMapObject;
pub use kind::{Kind, parse_brakes};
pub use manifest::ManifestReader;
pub use metadata::{Metadata, Named};
pub use node::NodeObject;
pub use node_claim::NodeClaimObject;
pub use pod::{PodObject, PodTemplate};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use sharing::Shared;
pub use storage::{ClaimObject, CsiNodeObject, StorageClassObject, VolumeObject};
pub use workload::{BudgetObject, WorkloadObject};

/// The error names the field. As in Kubernetes, a field set to null is absent.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    // Nearly every object passes the direct reading, which is several times faster.
    serde_json::from_str(json)
        .or_else(|_| without_nulls(serde_json::from_str(json).map_err(|error| error.to_string())?))
}

/// As [`parse`], for JSON that is a tree already.
fn from_tree<T: DeserializeOwned>(tree: &Value) -> Result<T, String> {
    T::deserialize(tree).or_else(|_| without_nulls(tree.clone()))
}

fn without_nulls<T: DeserializeOwned>(mut tree: Value) -> Result<T, String> {
    drop_nulls(&mut tree);
    serde_path_to_error::deserialize(tree).map_err(|error| match error.to_string() {
        text if text.ends_with("expected a string") => format!("{text}; put it in quotes"),
        text => text,
    })
}

fn drop_nulls(tree: &mut Value) {
    match tree {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
