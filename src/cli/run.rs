//! `spotlevel run`.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use futures::{StreamExt, stream::BoxStream};
use spotlevel_config::{self as config, Config, ConfigError, Settings};
use spotlevel_core::model::{RegionName, ReplicaName};
use spotlevel_engine::{clock::Clock, daemon::Daemon, reload::reloads, steer::Admissions};
use spotlevel_http::{
    self as http,
    webhook::{Certificate, Webhook, replica_suffix},
};
use spotlevel_k8s as k8s;
use tokio::sync::watch;

use super::{files, runtime};
use crate::{
    aws,
    outcome::{Failure, Outcome},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel run --region eu-south-1            observe: scores and prices, and no call that changes anything
  spotlevel run -c spotlevel.yaml --dry-run    follow the live pods with virtual nodes
  spotlevel run -c spotlevel.yaml              do what the config enables")]
pub struct Args {
    /// spotlevel.yaml; it and the files that it names are reloaded when they change
    #[arg(short, long)]
    config: Option<PathBuf>,
    /// Overrides the config and the AWS environment
    #[arg(long)]
    region: Option<RegionName>,
    /// Where to serve the status page and the metrics [default: 127.0.0.1:19723]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The address at which other replicas reach this one, to pass status requests to the leader
    #[arg(long, value_name = "IP", env = "SPOTLEVEL_ADVERTISE")]
    advertise: Option<IpAddr>,
    /// A secret that lets other hosts and replicas read the status, which names pods
    #[arg(long, value_name = "FILE", env = "SPOTLEVEL_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Show what steering would do if it is enabled, or else the provisioner, and write nothing to Kubernetes or AWS
    #[arg(long, requires = "config")]
    dry_run: bool,
}

pub fn run(args: Args) -> Outcome {
    // Before loading, so that a change made in between is not missed.
    let reloads = args.config.clone().map_or_else(|| futures::stream::pending().boxed(), reloads);
    let config = args.config.as_deref().map(config::load).transpose()?.unwrap_or_default();
    if args.dry_run {
        files::require_dry_run_inputs(&config)?;
    }
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    runtime::block_on(serve(args, config, reloads))
}

async fn serve(
    args: Args,
    config: Config,
    reloads: BoxStream<'static, Result<Config, ConfigError>>,
) -> Outcome {
    let shutdown = runtime::termination()?;
    let settings = &config.settings;
    let access = args.access(settings).await?;
    let certificate = match settings.steer.enabled {
        true => Some(
            Certificate::load(&settings.steer.tls).await.map_err(|it| Failure::BadInput(it.to_string()))?,
        ),
        false => None,
    };
    let session = aws::session(config.region(args.region.as_ref()).as_ref()).await?;
    let (region, cloud) = (session.region().clone(), session.cloud(session.region())?);
    let cluster = match settings.needs_cluster() || args.dry_run {
        true => Some(k8s::connect(&settings.cluster.namespace).await?),
        false => None,
    };
    let listener = runtime::listen(args.listen.unwrap_or(settings.listen)).await?;
    let address = listener.local_addr().map_err(|error| Failure::Runtime(error.to_string()))?;
    tracing::info!("watching {region}; the status page is at http://{address}/");
    let (status, statuses) = watch::channel(Arc::default());
    let admissions = Admissions::default();
    let webhook =
        certificate.map(|certificate| Webhook::new(admissions.clone(), certificate, statuses.clone()));
    let webhook = webhook.map(|webhook| start_webhook(webhook, settings.steer.listen)).transpose()?;
    let daemon = Daemon {
        config: Arc::new(config),
        reloads,
        cloud,
        other_regions: Some(Arc::new(move |region: &RegionName| session.cloud(region))),
        cluster,
        clock: Clock::System,
        seed: rand::random(),
        replica: replica_name(args.advertise, address, webhook.as_ref().map(|(_, address)| *address)),
        dry_run: args.dry_run,
        admissions,
        status,
        journal: None,
    };
    let _server = http::Server::start(listener, statuses, access)
        .map_err(|error| Failure::Runtime(error.to_string()))?;
    Ok(daemon.run(shutdown).await?)
}

fn start_webhook(webhook: Webhook, address: SocketAddr) -> Result<(http::Server, SocketAddr), Failure> {
    let cannot_listen = |error| {
        Failure::Runtime(format!("cannot listen on {address}: {error}\n  fix: set another steer.listen"))
    };
    let listener = Webhook::listen(address).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!("the webhook is at https://{address}/nodeclaims");
    Ok((webhook.start(listener).map_err(|error| Failure::Runtime(error.to_string()))?, address))
}

impl Args {
    async fn access(&self, settings: &Settings) -> Result<http::Access, Failure> {
        let token = self.token_file.clone().map(http::TokenFile);
        if let Some(token) = &token {
            token.bearer().await.map_err(|error| Failure::BadInput(error.to_string()))?;
        }
        let names_pods = settings.provisioner.enabled || self.dry_run;
        Ok(if names_pods || token.is_some() { http::Access::Restricted(token) } else { http::Access::Anyone })
    }
}

/// New at each start, so that a restarted process never takes an old Lease for its own.
fn replica_name(advertised: Option<IpAddr>, status: SocketAddr, webhook: Option<SocketAddr>) -> ReplicaName {
    let host = sysinfo::System::host_name().unwrap_or_else(|| "spotlevel".to_owned());
    let address = advertised.map(|ip| format!("@{}", SocketAddr::new(ip, status.port()))).unwrap_or_default();
    let webhook = webhook.and_then(|it| {
        if it.ip().is_unspecified() { Some((advertised?, it.port()).into()) } else { Some(it) }
    });
    let webhook = webhook.map(replica_suffix).unwrap_or_default();
    format!("{host}_{:08x}{webhook}{address}", rand::random::<u32>()).into()
}
