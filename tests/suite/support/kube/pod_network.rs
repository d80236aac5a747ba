//! A stand-in for the network between the API server and the pods.
//!
//! The API server refuses to proxy to a loopback address. So it is given a tunnel, as managed control planes have,
//! and the tunnel leads to a test's own servers. No packet is ever sent to a pod's address.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, UnixListener, UnixStream},
};

use super::ControlPlane;
use crate::support::process::eventually;

#[derive(Clone, Default)]
pub struct PodNetwork(Arc<Mutex<BTreeMap<u16, SocketAddr>>>);

impl ControlPlane {
    pub fn with_pod_network() -> (Self, PodNetwork) {
        let folder = TempDir::with_prefix("spotlevel-kube-").unwrap();
        let socket = folder.path().join("tunnel");
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let config = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(folder.path().join("egress.yaml"), config.to_string()).unwrap();
        let (plane, network) = (Self::start_in(folder), PodNetwork::default());
        let (listener, routes) =
            (plane.block_on(async { UnixListener::bind(socket).unwrap() }), network.clone());
        plane.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(routes.clone().carry(client));
            }
        });
        (plane, network)
    }

    /// Does a kubelet's part for a pod of the namespace that has a Node. Its address is one reserved for examples.
    pub fn make_a_pod_ready(&self, namespace: &str) {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let pod = eventually("a pod with a Node", || {
            self.list(&pods).into_iter().find(|pod| pod["spec"]["nodeName"].is_string())
        });
        let ready = json!({"status": {
            "phase": "Running", "podIP": "192.0.2.10", "conditions": [{"type": "Ready", "status": "True"}],
        }});
        self.call("PATCH", &format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap()), &ready);
    }
}

impl PodNetwork {
    /// What the API server sends to this port, of any pod or Service, arrives at `server`.
    pub fn route(&self, port: u16, server: SocketAddr) {
        self.0.lock().unwrap().insert(port, server);
    }

    async fn carry(self, client: UnixStream) -> io::Result<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > "\r\n".len() {}
        let port = head.split(' ').nth(1).and_then(|target| target.rsplit_once(':')?.1.parse::<u16>().ok());
        let Some(server) = port.and_then(|port| self.0.lock().unwrap().get(&port).copied()) else {
            return Ok(());
        };
        // From an address that the daemon does not take for its own host.
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 6], 0).into())?;
        let mut server = socket.connect(server).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
}
