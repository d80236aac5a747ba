//! `spotlevel retire`.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config as config;
use spotlevel_core::model::{Brake, Brakes, Pause, PoolName, Retirement, Revision, duration, labels};
use spotlevel_engine::cluster::{Cluster, ClusterError, LEASE, RETIREMENT_CONFIG_MAP, RetirementReport};

use super::{
    brakes::{BrakeOptions, Lever, pool_name, reason},
    leftovers::Leftovers,
    runtime::block_on,
};
use crate::{
    outcome::{Failure, Outcome, warn},
    stderr,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for a restart, or for a follower to take over.
const DAEMON_PATIENCE: Duration = Duration::from_secs(45);
/// Long enough for an API server to restart.
const LEASE_PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel retire --pool batch     Hand one pool back
  spotlevel retire --yes            Remove everything, before uninstalling
  spotlevel retire --check -c FILE  Fail if anything is left, as `helm uninstall` does

The running daemon does the work, within disruption budgets. Ctrl-C only stops the waiting;
`spotlevel resume --retirement` calls it off. Evicted pods need other nodes to go to.")]
pub struct Args {
    /// Retire only this pool; repeatable [default: every pool]
    #[arg(long = "pool", value_name = "POOL", value_parser = pool_name)]
    pools: Vec<PoolName>,
    /// Why, for whoever reads the status
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Stop waiting after this long, and fail; the retirement goes on
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// Change nothing, and fail if spotlevel still owns a Node or an instance
    #[arg(long, requires = "config", conflicts_with_all = ["pools", "reason", "yes", "timeout"])]
    check: bool,
    #[command(flatten)]
    options: BrakeOptions,
}

enum Progress {
    Waiting(String),
    Done(Retirement),
}

/// Tells a daemon that runs by the renewals of its Lease, so that no two clocks are compared.
struct Renewals {
    revision: Option<Revision>,
    since: Instant,
    seen_any: bool,
    last_read: Instant,
}

impl Renewals {
    /// While the Lease cannot be read, nothing is known, so the wait starts again and the request is not withdrawn.
    async fn have_stopped(&mut self, lever: &Lever) -> Result<bool, Failure> {
        let lease = match lever.cluster.read_lease(&lever.namespace.key(LEASE)).await {
            Ok(Some(lease)) => lease,
            Err(error) if self.last_read.elapsed() > LEASE_PATIENCE => {
                return Err(Failure::Runtime(format!(
                    "the retirement stays requested, but cannot be followed, because the Lease has been unreadable \
                     for {}: {error}",
                    duration::format(LEASE_PATIENCE)
                )));
            }
            _ => {
                self.since = Instant::now();
                return Ok(false);
            }
        };
        self.last_read = Instant::now();
        if self.revision.replace(lease.revision.clone()).is_some_and(|before| before != lease.revision) {
            (self.since, self.seen_any) = (Instant::now(), true);
        }
        // A holder renews four times in each duration.
        Ok(self.since.elapsed() > DAEMON_PATIENCE.max(lease.value.duration / 2))
    }
}

pub fn run(args: Args) -> Outcome {
    if let Some(path) = args.options.config.as_ref().filter(|_| args.check) {
        let config = config::load(path)?;
        let left = block_on(async {
            let lever = args.options.connect_to(config.settings.cluster.namespace.clone()).await?;
            Leftovers::require_none(&lever, &config).await
        })?;
        return args.options.output.print(&left, || "spotlevel owns no Node and no instance.".to_owned());
    }
    if !args.yes && !std::io::stdin().is_terminal() {
        return Err(Failure::BadInput(
            "retiring removes nodes, and there is no terminal to confirm it on\n  fix: pass --yes".to_owned(),
        ));
    }
    let done = block_on(async {
        let lever = args.options.connect().await?;
        require_provisioner(&lever).await?;
        args.confirm(&lever).await?;
        let earlier = lever.cluster.read_document(&lever.namespace.key(RETIREMENT_CONFIG_MAP)).await?;
        let earlier = earlier.map(|stored| stored.revision);
        let before = lever.read().await?;
        lever.change(&|brakes| args.brakes().into_iter().for_each(|brake| brakes.set(brake))).await?;
        tokio::time::timeout(
            args.timeout.unwrap_or(Duration::MAX),
            args.follow(&lever, earlier.as_ref(), &before),
        )
        .await
        .map_err(|_| {
            Failure::Runtime(
                "the retirement is not finished, and goes on\n  fix: run this again to follow it".to_owned(),
            )
        })?
    })?;
    args.options.output.print(&done, || {
        format!(
            "Retired {}: no instance, Node or launch template is left.\nNothing is launched there until \
             `spotlevel resume --retirement`.",
            args.subject()
        )
    })
}

impl Args {
    fn subject(&self) -> String {
        match self.pools.len() {
            0 => "every pool".to_owned(),
            1 => format!("pool {}", self.pools[0]),
            _ => format!("pools {}", self.pools.iter().join(", ")),
        }
    }

    fn brakes(&self) -> Vec<Brake> {
        let pools =
            if self.pools.is_empty() { vec![None] } else { self.pools.iter().cloned().map(Some).collect() };
        pools.into_iter().map(|pool| Brake { reason: self.reason.clone(), ..Brake::retire(pool) }).collect()
    }

    fn is_asked_by(&self, brakes: &Brakes) -> bool {
        brakes.retires_all() || !self.pools.is_empty() && self.pools.iter().all(|pool| brakes.retires(pool))
    }

    fn is_held_by(&self, brake: &Brake) -> bool {
        brake.paused().is_some()
            && (self.pools.is_empty() || self.pools.iter().any(|pool| brake.covers(pool)))
    }

    /// `None` if the operator may not list Nodes.
    async fn count_nodes(&self, lever: &Lever) -> Option<usize> {
        let selector = match self.pools.as_slice() {
            [] => labels::POOL.to_owned(),
            pools => format!("{} in ({})", labels::POOL, pools.iter().join(",")),
        };
        lever.cluster.count_nodes(&selector).await.ok()
    }

    async fn confirm(&self, lever: &Lever) -> Outcome {
        let nodes = self.count_nodes(lever).await;
        if nodes == Some(0) && !self.pools.is_empty() {
            warn(&[format!("no Node belongs to {}; `spotlevel status` lists the pools", self.subject())]);
        }
        if self.yes {
            return Ok(());
        }
        stderr::prompt(&format!(
            "This drains and terminates the nodes of {}{} in the cluster at {}.\nGo on? [y/N] ",
            self.subject(),
            nodes.map(|count| format!(" ({count} now)")).unwrap_or_default(),
            lever.cluster.server()
        ));
        let mut answer = String::new();
        let agreed =
            std::io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim(), "y" | "Y" | "yes");
        agreed
            .then_some(())
            .ok_or_else(|| Failure::Runtime("not confirmed, so nothing was changed".to_owned()))
    }

    /// The report at the revision `earlier` may be the last of another retirement.
    async fn follow(
        &self,
        lever: &Lever,
        earlier: Option<&Revision>,
        before: &Brakes,
    ) -> Result<Retirement, Failure> {
        let mut shown = String::new();
        let mut renewals =
            Renewals { revision: None, since: Instant::now(), seen_any: false, last_read: Instant::now() };
        loop {
            match self.progress(lever, earlier).await? {
                Progress::Done(retirement) => return Ok(retirement),
                Progress::Waiting(text) if text != shown => {
                    stderr::say(&text);
                    shown = text;
                }
                Progress::Waiting(_) => {}
            }
            if renewals.have_stopped(lever).await? {
                return self.give_up(lever, before, renewals.seen_any).await;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// A request that no daemon took up is withdrawn, or it would drain the nodes whenever one next starts.
    async fn give_up(&self, lever: &Lever, before: &Brakes, began: bool) -> Result<Retirement, Failure> {
        let result = if began {
            "the retirement goes on when one does"
        } else {
            let is_new = |brake: &Brake| {
                self.brakes().contains(brake)
                    && before.retirements().all(|earlier| earlier.pool != brake.pool)
            };
            lever.change(&|brakes| brakes.release(is_new)).await?;
            "nothing was retired, and the brakes are as they were"
        };
        Err(Failure::Runtime(format!(
            "no daemon runs in namespace {}, so {result}\n  fix: start spotlevel with the provisioner on, and run \
             this again; if it runs in another namespace, pass -n",
            lever.namespace.0
        )))
    }

    async fn progress(&self, lever: &Lever, earlier: Option<&Revision>) -> Result<Progress, Failure> {
        let stored = match lever.cluster.read_document(&lever.namespace.key(RETIREMENT_CONFIG_MAP)).await {
            Err(ClusterError::Unavailable(cause)) => {
                return Ok(Progress::Waiting(format!("Waiting: {cause}")));
            }
            stored => stored?,
        };
        let brakes = lever.read().await?;
        if !self.is_asked_by(&brakes) {
            return Err(Failure::Runtime("the retirement was called off with `spotlevel resume`".to_owned()));
        }
        require_provisioner(lever).await?;
        let report = stored
            .filter(|stored| Some(&stored.revision) != earlier)
            .and_then(|stored| serde_json::from_str::<RetirementReport>(&stored.value).ok())
            .filter(|report| self.is_asked_by(&report.left.brakes));
        if let Some(report) = &report {
            self.refuse_unknown_pools(lever, report).await?;
        }
        let now = Timestamp::now();
        let text = match report.map(|report| report.left) {
            Some(left @ Retirement { instances: 0, nodes: 0, templates: 0, .. }) => {
                return Ok(Progress::Done(left));
            }
            _ if brakes.pause(now) == Some(Pause::All) => {
                "Waiting: everything is paused, so nothing is drained until `spotlevel resume`".to_owned()
            }
            Some(left) if brakes.on(now).any(|brake| self.is_held_by(brake)) => {
                format!(
                    "{}\n  blocked: a pause holds the drains; `spotlevel status` lists it",
                    describe(&left)
                )
            }
            report => match lever.absent_daemon().await {
                Some(absence) => format!("Waiting: {absence}"),
                None => report
                    .map_or_else(|| "Waiting for the daemon's first report".to_owned(), |it| describe(&it)),
            },
        };
        Ok(Progress::Waiting(text))
    }

    /// Lifts their brakes, which would stop any pool that is given such a name later.
    async fn refuse_unknown_pools(&self, lever: &Lever, report: &RetirementReport) -> Outcome {
        let unknown = self.pools.iter().filter(|pool| !report.known_pools.contains(*pool)).collect_vec();
        if unknown.is_empty() {
            return Ok(());
        }
        let is_unknown = |brake: &Brake| {
            brake.is_retirement() && brake.pool.as_ref().is_some_and(|it| unknown.contains(&it))
        };
        lever.change(&|brakes| brakes.release(is_unknown)).await?;
        let others = if unknown.len() < self.pools.len() { "; the others go on retiring" } else { "" };
        Err(Failure::BadInput(format!(
            "the daemon has no pool {}{others}\n  fix: name one of {}",
            unknown.iter().join(" or "),
            report.known_pools.iter().join(", ")
        )))
    }
}

/// Only a provisioner reports. One that is just restarting has left its mark on the Lease, and is waited for.
async fn require_provisioner(lever: &Lever) -> Outcome {
    match lever.cluster.read_lease(&lever.namespace.key(LEASE)).await {
        Ok(lease) if lease.as_ref().is_none_or(|stored| !stored.value.provisions) => {
            Err(Failure::Runtime(format!(
                "no daemon in namespace {} runs the provisioner, so nothing would be retired\n  fix: if it was never \
             on, there is no node to retire; if it left nodes, set provisioner.enabled and run this again; if \
             spotlevel runs in another namespace, pass -n",
                lever.namespace.0
            )))
        }
        Err(denied @ ClusterError::Denied(_)) => Err(denied.into()),
        _ => Ok(()),
    }
}

fn describe(left: &Retirement) -> String {
    let counts = format!(
        "Left: instances {}, Nodes {}, launch templates {}",
        left.instances, left.nodes, left.templates
    );
    std::iter::once(counts)
        .chain(left.blockers.iter().map(|blocker| format!("  blocked: {blocker}")))
        .join("\n")
}
