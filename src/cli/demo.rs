//! `spotlevel demo`.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use spotlevel_config::DEFAULT_LISTEN;
use spotlevel_core::model::duration;
use spotlevel_http as http;
use spotlevel_sim::demo;
use tokio::sync::{mpsc, watch};

use super::runtime;
use crate::outcome::{self, Failure, Outcome};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  spotlevel demo\n  spotlevel demo --for 30s --listen 127.0.0.1:0")]
pub struct Args {
    /// Where to serve the status page and the metrics
    #[arg(long, value_name = "ADDR", default_value_t = DEFAULT_LISTEN)]
    listen: SocketAddr,
    /// Stop after this long [default: run until interrupted]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    span: Option<Duration>,
}

pub fn run(args: Args) -> Outcome {
    runtime::block_on(async {
        let mut stopped = std::pin::pin!(runtime::termination()?);
        let listener = runtime::listen(args.listen).await?;
        let address = listener.local_addr().unwrap_or(args.listen);
        outcome::print_line(&format!(
            "SIMULATED: the real daemon on a made-up region and cluster, at {} times real speed. \
             Nothing here comes from AWS.\nStatus page: http://{address}/   Metrics: http://{address}/metrics   \
             Stop with Ctrl-C.\n",
            demo::SPEED
        ))?;
        let (status, watched) = watch::channel(Arc::default());
        let (lines, mut story) = mpsc::unbounded_channel();
        let _server = http::Server::start(listener, watched, http::Access::Anyone)
            .map_err(|error| Failure::Runtime(error.to_string()))?;
        let player = tokio::task::spawn_blocking(move || demo::play(status, lines));
        let mut time_up = std::pin::pin!(tokio::time::sleep(args.span.unwrap_or(Duration::MAX)));
        loop {
            tokio::select! {
                () = &mut stopped => return Ok(()),
                () = &mut time_up => return Ok(()),
                line = story.recv() => match line {
                    Some(line) => outcome::print_line(&line)?,
                    None => break,
                },
            }
        }
        player.await.unwrap_or_else(|error| Err(error.to_string())).map_err(Failure::Runtime)
    })
}
