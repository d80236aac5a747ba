//! The demo's story: the real daemon, on a simulated region whose zones run dry in turn.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::{
    model::{Arch, Performance, ZoneName, duration, labels},
    plan::Stage,
};
use spotlevel_engine::{clock::Clock, cloud::Purpose, status::Status};
use tokio::sync::{mpsc, watch};

use super::{
    Offerings, Workload, World, in_virtual_time,
    scenario::{self, Scenario},
};

/// Simulated seconds to the second, where the machine keeps up.
pub const SPEED: u32 = 120;
const MINUTE: Duration = Duration::from_secs(60);
/// No chapter waits longer than this for the daemon.
const PATIENCE: Duration = Duration::from_secs(3600);
const ZONES: [&str; 2] = ["eu-south-1b", "eu-south-1a"];
/// Made up, like the prices.
const WORK_RATES: [(&str, f64); 8] = [
    ("c5", 0.8),
    ("c5a", 0.9),
    ("c6g", 1.0),
    ("c6gn", 1.0),
    ("c6i", 1.0),
    ("m6g", 1.0),
    ("m6i", 1.0),
    ("t4g", 0.7),
];

/// Runs until nobody listens to `lines`. It blocks, so give it a thread of its own.
///
/// Virtual time is held back to [`SPEED`] instead of following the wall clock, so that a busy machine
/// slows the story and changes nothing in it.
pub fn play(status: watch::Sender<Arc<Status>>, lines: mpsc::UnboundedSender<String>) -> Result<(), String> {
    let scenario = Scenario::parse("two-zones", &scenario::source("two-zones")?)?;
    let market = scenario.sites(None)?.remove(0).market;
    let mut config = scenario.config;
    config.settings.cluster.name = Some("demo".into());
    config.settings.probes.launch.interval = 2 * MINUTE;
    config.performance = Performance::from_rates(WORK_RATES);
    in_virtual_time(async {
        let began = Timestamp::now();
        let mut world = World::new(market, Clock::starting_at(began, 1), 1);
        let watched = status.subscribe();
        let mut daemon = world.start_with(&config, |daemon| (daemon.status, daemon.journal) = (status, None));
        let story = Story { world: &world, status: watched, lines: &lines, began };
        tokio::select! {
            biased;
            () = lines.closed() => {}
            () = keep_pace(world.clock, || daemon.is_running()) => {}
            () = story.tell() => {}
        }
        daemon.stop().await.map_err(|error| error.to_string())
    })
}

async fn keep_pace(clock: Clock, going_on: impl Fn() -> bool) {
    const STRIDE: Duration = Duration::from_secs(6);
    while going_on() {
        let started = std::time::Instant::now();
        clock.sleep(STRIDE).await;
        std::thread::sleep((STRIDE / SPEED).saturating_sub(started.elapsed()));
    }
}

struct Story<'a> {
    world: &'a World,
    status: watch::Receiver<Arc<Status>>,
    lines: &'a mpsc::UnboundedSender<String>,
    began: Timestamp,
}

impl Story<'_> {
    async fn tell(&self) {
        let (web, api) = (Workload::new("web", 160), Workload::new("api", 14));
        self.world.run_for(MINUTE / 2).await;
        self.world.cluster.deploy(web.selecting(labels::ARCH, Arch::Arm64.as_str()));
        self.world.cluster.deploy(api.selecting(labels::ARCH, Arch::Amd64.as_str()));
        self.say(
            "160 ARM64 replicas and 14 AMD64 ones arrive, with no spread rule. Each zone has one Spot pool.",
        );
        self.once(|| self.all_running() && self.is_level(), "The zones have filled evenly.").await;
        self.world.run_for(2 * MINUTE).await;
        for zone in ZONES.into_iter().cycle() {
            self.outage_and_recovery(&zone.into()).await;
            self.say("In 30 simulated minutes, the other zone runs dry.");
            self.world.run_for(30 * MINUTE).await;
        }
    }

    async fn outage_and_recovery(&self, zone: &ZoneName) {
        let dry = Offerings::spot_in(zone.clone()).arch(Arch::Arm64);
        let before = self.weight(zone, Arch::Arm64);
        self.world.region.outage(&dry);
        self.say(&format!("ARM64 Spot capacity dries up in {zone}, and EC2 reclaims its nodes there."));
        let fallen = || self.weight(zone, Arch::Arm64) < before / 2.0;
        self.once(fallen, &format!("The arm64 weight of {zone} has fallen.")).await;
        let moved = || self.all_running() && !self.vcpus().contains_key(zone);
        self.once(moved, "The pods keep running, on new nodes in the other zone.").await;
        self.world.run_for(4 * MINUTE).await;

        self.world.region.restore(&dry);
        self.say(&format!("{zone} has capacity again. Nobody tells spotlevel."));
        let risen = || self.weight(zone, Arch::Arm64) > before / 2.0;
        self.once(risen, "Its weight recovers. No pod is moved until the zone has been steady.").await;
        let refilling = || self.vcpus().contains_key(zone);
        self.once(
            refilling,
            &format!("Refilling {zone}: each replacement is Ready before a pod is evicted."),
        )
        .await;
        self.once(|| self.all_running() && self.is_level(), "The zones are level again.").await;
    }

    /// Says `what` only when it has become true.
    async fn once(&self, reached: impl Fn() -> bool, what: &str) {
        if self.world.run_until(PATIENCE, |_| reached()).await {
            self.say(what);
        } else {
            self.say("An hour has passed, and the daemon has not done what the story expects.");
        }
        let vcpus = self.vcpus();
        let zones = ZONES.into_iter().sorted().map(ZoneName::from).map(|zone| {
            let (arm, amd) = (self.weight(&zone, Arch::Arm64), self.weight(&zone, Arch::Amd64));
            let held = vcpus.get(&zone).copied().unwrap_or(0);
            let bar = "#".repeat(held as usize / 8);
            format!("{zone}  {bar:<26} {held:>3} arm64 vCPUs   weight: arm64 {arm:.2}, amd64 {amd:.2}")
        });
        let cluster = &self.world.cluster;
        let pods = format!("{} pods running, {} pending", cluster.ready_pods(), cluster.pending_pods());
        zones.chain([pods]).for_each(|line| self.print(format!("{:21}{line}", "")));
    }

    fn say(&self, text: &str) {
        let seconds = duration::between(self.began, self.world.clock.now()).as_secs();
        let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
        self.print(format!("[simulated {hours}:{minutes:02}:{:02}] {text}", seconds % 60));
    }

    fn print(&self, line: String) {
        let _nobody_listens = self.lines.send(line);
    }

    fn weight(&self, zone: &ZoneName, arch: Arch) -> f64 {
        let status = self.status.borrow();
        let row = status.capacity.weights.iter().find(|row| row.zone == *zone && row.arch == arch);
        row.map_or(0.0, |row| row.weight)
    }

    /// Of ARM64 nodes.
    fn vcpus(&self) -> BTreeMap<ZoneName, u32> {
        let mut vcpus = BTreeMap::new();
        for node in self.world.region.live_instances() {
            if node.purpose() == Some(Purpose::Node) && node.instance_type.arch == Arch::Arm64 {
                *vcpus.entry(node.listed.offering.zone).or_default() += node.instance_type.vcpus;
            }
        }
        vcpus
    }

    fn all_running(&self) -> bool {
        self.world.cluster.pending_pods() == 0
    }

    /// Within the largest node that the pools allow, with no move under way.
    fn is_level(&self) -> bool {
        let gap =
            self.vcpus().into_values().collect_tuple().map(|(one, other): (u32, u32)| one.abs_diff(other));
        let settled = self
            .status
            .borrow()
            .provisioner
            .iter()
            .flat_map(|it| &it.nodes)
            .all(|it| it.nodes == 0 || it.stage == Stage::Serving);
        settled && gap.is_some_and(|gap| gap <= 8)
    }
}
