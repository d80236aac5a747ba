//! The ConfigMap of intents: its format, and writing it by compare-and-swap.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use spotlevel_core::model::{IntentId, Labels, ObjectKey, Offering, PoolName, Revision, SubnetId};

use crate::{
    cluster::{Cluster, ClusterError, ClusterResult},
    provision::Fingerprint,
};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub pool: PoolName,
    /// The first choice of type.
    pub offering: Offering,
    pub subnet: SubnetId,
    pub count: u32,
    pub custom_labels: Labels,
    pub fingerprint: Fingerprint,
    pub created: Timestamp,
    /// Lets the next leader tell the Nodes why they were launched. Left out when room is short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Document {
    version: u32,
    /// New for each term of leadership, so that taking over always changes the revision.
    writer: String,
    intents: BTreeMap<IntentId, Intent>,
}

/// What every version of the format has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    version: u32,
    writer: String,
}

pub type Claimed = (BTreeMap<IntentId, Intent>, Revision);

fn parse<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok()
}

async fn write(
    cluster: &dyn Cluster,
    key: &ObjectKey,
    document: &Document,
    at: Option<&Revision>,
) -> ClusterResult<Revision> {
    let text = serde_json::to_string(document).expect("plain data always serialises");
    cluster.write_document(key, &text, at).await
}

pub async fn claim(cluster: &dyn Cluster, key: &ObjectKey, writer: String) -> Result<Claimed, String> {
    let stored = cluster.read_document(key).await.map_err(|error| error.to_string())?;
    let text = stored.as_ref().map_or("{}", |stored| &stored.value);
    if let Some(Header { version, .. }) = parse::<Header>(text).filter(|it| it.version > FORMAT_VERSION) {
        return Err(format!(
            "a newer spotlevel wrote it in format {version}, and this one knows only format {FORMAT_VERSION}; run the \
             newer release, or delete the ConfigMap once no node is starting"
        ));
    }
    let Document { intents, .. } = parse(text).unwrap_or_else(|| {
        tracing::warn!(
            "{key} cannot be read and will be replaced; instances are still adopted by their tags"
        );
        Document::default()
    });
    let document = Document { version: FORMAT_VERSION, writer, intents };
    let written = write(cluster, key, &document, stored.as_ref().map(|stored| &stored.revision)).await;
    Ok((document.intents, written.map_err(|error| error.to_string())?))
}

/// `None` if another leader has taken over.
pub async fn replace(
    cluster: &dyn Cluster,
    key: &ObjectKey,
    writer: String,
    intents: BTreeMap<IntentId, Intent>,
    at: Revision,
) -> ClusterResult<Option<Revision>> {
    let document = &Document { version: FORMAT_VERSION, writer, intents };
    match write(cluster, key, document, Some(&at)).await {
        Err(ClusterError::Conflict | ClusterError::NotFound) => {}
        other => return other.map(Some),
    }
    // A write of our own whose reply was lost conflicts too.
    let stored = cluster.read_document(key).await?;
    if stored
        .as_ref()
        .and_then(|stored| parse::<Header>(&stored.value))
        .is_some_and(|found| found.writer != document.writer)
    {
        return Ok(None);
    }
    write(cluster, key, document, stored.as_ref().map(|stored| &stored.revision)).await.map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A leader of a later release inherits this during an upgrade.
    #[test]
    fn the_first_format_is_read_and_written_back_whole() {
        let stored = serde_json::json!({"version": 1, "writer": "00ff", "intents": {"0a1b": {
            "pool": "general",
            "offering": {"zone": "eu-south-1a", "instanceType": "c7g.xlarge", "capacityType": "spot"},
            "subnet": "subnet-1",
            "count": 2,
            "customLabels": {"team": "web"},
            "fingerprint": {"labels": "44136fa3"},
            "created": "2026-01-02T03:04:05Z",
        }}});
        assert_eq!(serde_json::to_value(parse::<Document>(&stored.to_string()).unwrap()).unwrap(), stored);
    }
}
