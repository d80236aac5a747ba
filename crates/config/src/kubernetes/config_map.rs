//! A ConfigMap in which spotlevel keeps a document.

use serde::Deserialize;
use serde_json::{Value, json};
use spotlevel_core::model::Stored;

use super::Metadata;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMapObject {
    metadata: Metadata,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    document: String,
}

impl ConfigMapObject {
    pub fn holding(text: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"document": text}})
    }

    pub fn into_stored(self) -> Stored<String> {
        Stored { value: self.data.document, revision: self.metadata.resource_version }
    }
}
