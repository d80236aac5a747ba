//! A simulated region, served on loopback in AWS's own wire formats so that the real SDK runs against it.
//!
//! It has its own thread and runtime, so plain synchronous tests can use it. Capacity, prices and faults are set on
//! [`Wire::region`]. The SDK tries most calls three times, so a fault must strike that often to get through.

mod catalogue;
mod ec2;
mod launch;
mod reply;
mod request;
mod server;
mod services;

use std::{
    net::{SocketAddr, TcpListener},
    process::Command,
    sync::Arc,
    time::Duration,
};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
pub use request::{Request, list, text, texts};
use server::Server;
pub use server::{Hold, When};
use spotlevel_aws::Aws;
use spotlevel_core::catalogue::embedded_market;
use spotlevel_engine::clock::Clock;
use spotlevel_sim::SimRegion;
use tokio::sync::oneshot;

use super::process;

/// Stops serving when dropped.
pub struct Wire {
    pub region: SimRegion,
    address: SocketAddr,
    server: Arc<Server>,
    _stop: oneshot::Sender<()>,
}

impl Wire {
    /// A region of the embedded catalogue, on the system's clock, that answers quickly.
    pub fn in_region(name: &str) -> Self {
        let region = SimRegion::new(embedded_market(&name.into()).unwrap(), Clock::System, 1);
        region.configure(|settings| {
            settings.latency = Duration::ZERO;
            settings.launch_latency = Duration::from_millis(100);
        });
        Self::serve(region)
    }

    pub fn serve(region: SimRegion) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let server = Arc::new(Server::new(region.clone(), format!("http://{address}")));
        let app = axum::Router::new().fallback(server::handle).with_state(server.clone());
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::select! {
                    ended = axum::serve(listener, app) => ended.unwrap(),
                    _ = stopped => {}
                }
            });
        });
        Self { region, address, server, _stop: stop }
    }

    /// Another region, which this one's address serves too.
    pub fn add_region(&self, name: &str) -> Self {
        let other = Self::in_region(name);
        self.server.state().others.insert(name.to_owned(), other.server.clone());
        other
    }

    /// The ID that STS gives.
    pub fn set_account(&self, id: u64) {
        self.server.state().account = id;
    }

    /// For `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The built binary, pointed at this server. It still needs `--region` or a config.
    pub fn spotlevel(&self) -> Command {
        let mut command = process::spotlevel();
        command.env("AWS_ENDPOINT_URL", self.url());
        command
    }

    /// The real Cloud seam, for use inside the test's own process.
    pub fn cloud(&self) -> Aws {
        Aws::new(&sdk_config(&self.url(), self.region.catalogue_now().region.as_str())).unwrap()
    }

    /// Every request so far, in order of arrival, whatever came of it.
    pub fn requests(&self) -> Vec<Request> {
        self.server.state().log.clone()
    }

    /// Those for one IAM action, such as `ec2:CreateFleet`.
    pub fn requests_for(&self, action: &str) -> Vec<Request> {
        self.server.state().log.iter().filter(|request| request.action == action).cloned().collect()
    }

    /// The actions of the requests that were meant to change something.
    pub fn changes(&self) -> Vec<String> {
        self.server.state().log.iter().filter(|it| it.changes).map(|it| it.action.clone()).collect()
    }

    /// Refuses an IAM action from now on.
    pub fn deny(&self, action: &'static str) {
        self.deny_if(move |request| request.action == action);
    }

    pub fn deny_if(&self, is_denied: impl Fn(&Request) -> bool + Send + 'static) {
        self.server.state().denials.push(Box::new(is_denied));
    }

    /// Holds the next request for an action. See [`Hold`].
    pub fn hold(&self, action: &'static str, when: When) -> Hold {
        self.server.hold(when, Box::new(move |request| request.action == action))
    }

    /// Each as a path and a name, oldest first.
    pub fn set_instance_profiles(&self, profiles: &[(&'static str, &'static str)]) {
        self.server.state().profiles = Some(profiles.to_vec());
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The names of the launch templates that exist.
    pub fn templates(&self) -> Vec<String> {
        self.server.state().templates.keys().cloned().collect()
    }
}

/// For SDK clients of a test's own server. It takes nothing from the environment.
pub fn sdk_config(url: &str, region: &str) -> SdkConfig {
    let credentials = Credentials::new("test", "test", None, None, "test");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(url)
        .region(Region::new(region.to_owned()))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .build()
}
