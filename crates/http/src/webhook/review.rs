//! An AdmissionReview in, and one with a JSON Patch out.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use spotlevel_config::kubernetes::{NodeClaimObject, parse};
use spotlevel_core::{model::labels, plan::steer::Narrowing};
use spotlevel_engine::steer::Admissions;

#[derive(Deserialize)]
pub struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: Option<ObjectKind>,
    operation: Option<String>,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ObjectKind {
    kind: String,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body)
    }

    pub fn answer(&self, admissions: &Admissions) -> String {
        let mut response = json!({"uid": self.request.uid, "allowed": true});
        if let Some(patch) = self.patch(admissions) {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
    }

    fn patch(&self, admissions: &Admissions) -> Option<Value> {
        let Request { kind, operation, dry_run, object, .. } = &self.request;
        // A claim's spec is immutable, so a patch at any later step would fail that step.
        let is_new_claim =
            operation.as_deref() == Some("CREATE") && kind.as_ref().is_none_or(|it| it.kind == "NodeClaim");
        let (object, trial) = (object.filter(|_| is_new_claim)?, dry_run.unwrap_or(false));
        let read = parse::<NodeClaimObject>(object.get())
            .and_then(|it| Ok((it.requirement_keys(), it.into_model()?)));
        let (keys, claim) = match read {
            Ok(read) => read,
            Err(cause) => {
                tracing::debug!(%cause, "a NodeClaim cannot be read, and passes unchanged");
                if !trial {
                    admissions.note_unreadable();
                }
                return None;
            }
        };
        let narrowing = admissions.review(&claim, trial)?;
        Some(json_patch(&narrowing, &keys, !claim.annotations.is_empty()))
    }
}

/// `keys` are those of the claim's requirements. An entry keeps its place and its `minValues`.
fn json_patch(narrowing: &Narrowing, keys: &[String], has_annotations: bool) -> Value {
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let mut patch = Vec::new();
    if keys.is_empty() {
        patch.push(add("/spec/requirements", json!([])));
    }
    for (key, values) in &narrowing.values {
        match keys.iter().position(|own| own == key) {
            Some(at) => patch.extend([
                add(&format!("/spec/requirements/{at}/operator"), json!("In")),
                add(&format!("/spec/requirements/{at}/values"), json!(values)),
            ]),
            None => patch
                .push(add("/spec/requirements/-", json!({"key": key, "operator": "In", "values": values}))),
        }
    }
    if !has_annotations {
        patch.push(add("/metadata/annotations", json!({})));
    }
    let annotation = labels::LAUNCH_REASON_ANNOTATION.replace('/', "~1");
    patch.push(add(&format!("/metadata/annotations/{annotation}"), json!(narrowing.reason)));
    patch.into()
}
