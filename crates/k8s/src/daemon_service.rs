//! A daemon in the cluster, reached through the API server's proxy to its Service.

use std::collections::BTreeMap;

use hyper::{HeaderMap, StatusCode, body::Bytes};
use itertools::Itertools;
use k8s_openapi::ByteString;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;
use spotlevel_config::{
    ControlNamespace,
    kubernetes::{Metadata, Named},
};
use spotlevel_core::model::ObjectKey;
use spotlevel_engine::cluster::{ClusterError, ClusterResult};

use super::{
    api::{Api, ClusterChoice, Fault},
    resource::{SECRETS, SERVICES, Verb},
};

/// The chart puts these on the Service, whatever the release is called.
const LABEL: &str = "spotlevel/status";
const TOKEN_SECRET_ANNOTATION: &str = "spotlevel/token-secret";
const PORT_NAME: &str = "http";

pub struct DaemonService {
    api: Api,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Services {
    items: Vec<Named>,
}

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: BTreeMap<String, ByteString>,
}

impl DaemonService {
    /// With no namespace it looks in all of them, or in the default one if the user may not.
    pub async fn find(choice: &ClusterChoice, namespace: Option<&ControlNamespace>) -> ClusterResult<Self> {
        let api = Api::connect(choice).await?;
        let (anywhere, options) = (SERVICES.to(Verb::List), ListParams::default().labels(LABEL));
        let usual = ControlNamespace::default();
        let within = anywhere.clone().within(&namespace.unwrap_or(&usual).0);
        let mut place = format!("namespace {}", namespace.unwrap_or(&usual).0);
        let listed = match namespace {
            Some(_) => api.list(&within, &options).await,
            None => match api.list(&anywhere, &options).await {
                Err(Fault { code: Some(403), .. }) => api.list(&within, &options).await,
                listed => {
                    place = "any namespace".to_owned();
                    listed
                }
            },
        };
        let mut found = api.parse::<Services>(&listed?)?.items;
        match found.len() {
            1 => Ok(Self { metadata: found.remove(0).metadata, api }),
            0 => Err(ClusterError::Unavailable(format!(
                "the cluster at {} has no Service with the label {LABEL} in {place}\n  fix: install or upgrade \
                 the chart there, or name the daemon's namespace or another --context",
                api.server
            ))),
            _ => Err(ClusterError::Unavailable(format!(
                "the cluster has several daemons: {}\n  fix: name the namespace of the one that you mean, or run this command in its pod with `kubectl exec`",
                found.iter().map(|it| it.metadata.key()).join(", ")
            ))),
        }
    }

    pub fn key(&self) -> ObjectKey {
        self.metadata.key()
    }

    /// From the Secret that the Service names, which is always in the Service's own namespace.
    pub async fn token(&self) -> ClusterResult<Option<String>> {
        let Some(name) = self.metadata.annotations.get(TOKEN_SECRET_ANNOTATION) else { return Ok(None) };
        let key = ObjectKey::new(self.metadata.namespace(), name.as_str());
        let secret = match self.api.get(&SECRETS.to(Verb::Get).on(&key)).await {
            Err(Fault { code: Some(404), .. }) => {
                return Err(ClusterError::Unavailable(format!(
                    "the daemon's token should be in the Secret {key}, which does not exist\n  fix: create it, \
                     or correct the chart's value tokenSecret"
                )));
            }
            secret => self.api.parse::<Secret>(&secret?)?,
        };
        Ok(secret.data.get("token").map(|token| String::from_utf8_lossy(&token.0).into_owned()))
    }

    /// The daemon's answer. The API server's own refusals are errors.
    pub async fn get(&self, path: &str, headers: HeaderMap) -> ClusterResult<(StatusCode, Bytes)> {
        let ObjectKey { namespace, name } = self.key();
        let proxied = format!("/api/v1/namespaces/{namespace}/services/{name}:{PORT_NAME}/proxy{path}");
        let (code, body) = self.api.through_proxy(&proxied, headers).await?;
        let refusal =
            (!code.is_success()).then(|| serde_json::from_slice::<Value>(&body).unwrap_or_default());
        let Some(refusal) = refusal.filter(|it| it["kind"] == "Status") else { return Ok((code, body)) };
        let said = refusal["message"].as_str().unwrap_or_default();
        Err(match code {
            StatusCode::FORBIDDEN => ClusterError::Denied(format!(
                "Kubernetes denied the proxy to the Service {namespace}/{name}: {said}\n  fix: have the chart's \
                 Role {name}-operator bound to you"
            )),
            _ => ClusterError::Unavailable(format!(
                "the API server cannot reach the Service {namespace}/{name}: {said}\n  fix: check that a pod is \
                 Ready and that the control plane may reach its port, or run this command in the pod with \
                 `kubectl -n {namespace} exec deploy/{name} -- spotlevel ...`"
            )),
        })
    }
}
