//! The alert rules under `promtool test rules`, on scrapes of real daemons in simulated trouble.
//! `alert-stories.yaml` says which alerts each story fires, and when.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_config::{Config, kubernetes::Kind};
use spotlevel_core::model::{Brake, Change, NodeClaim, Pause, Usd};
use spotlevel_engine::{
    cluster::{ClusterError, Doubt},
    status::Status,
};
use spotlevel_http::telemetry::metrics_text;
use spotlevel_sim::{
    CloudFault, CloudOp, ClusterFault, ClusterOp, Fault, Offerings, Protection, Replica, Workload,
};
use tokio::sync::watch;

use super::{
    alerts::{RULES, rules},
    fixture::{metric_names, project_text, project_yaml},
    scene::*,
};
use crate::support::process::{finish, isolated, project_path, tool};

const EXPECTED: &str = "tests/suite/operate/alert-stories.yaml";
const DENIED: CloudFault = CloudFault::Fail("UnauthorizedOperation");

struct Target {
    daemon: Replica,
    status: watch::Sender<Arc<Status>>,
    /// Whether Prometheus still tries it once it has stopped, as it does a fixed address and not a pod.
    is_static: bool,
}

/// Stands in for a Prometheus that scrapes once a minute.
#[derive(Default)]
struct Scraper {
    targets: Vec<Target>,
    minutes: usize,
    series: BTreeMap<String, BTreeMap<usize, String>>,
}

impl Scraper {
    fn start(&mut self, scene: &mut Scene) {
        let status = watch::Sender::default();
        let daemon = scene.world.start_with(&scene.config, |daemon| daemon.status = status.clone());
        self.targets.push(Target { daemon, status, is_static: false });
    }

    async fn scrape_for(&mut self, scene: &Scene, minutes: usize) {
        let (clock, rules) = (scene.world.clock, project_text(RULES));
        let used: BTreeSet<_> = metric_names(&rules).collect();
        for _ in 0..minutes {
            let next = clock.now() + MINUTE;
            // A daemon that nobody watches is quick, and publishes within half a minute once someone does.
            let published = self.targets.iter().map(async |target| {
                clock.within(31 * SECOND, target.status.subscribe().changed()).await;
            });
            join_all(published).await;
            for (nth, target) in self.targets.iter().enumerate() {
                let is_up = target.daemon.is_running();
                let text = if is_up { metrics_text(&target.status.borrow()) } else { String::new() };
                let up = (is_up || target.is_static).then_some(if is_up { "up 1" } else { "up 0" });
                let lines = text.lines().filter(|line| metric_names(line).any(|name| used.contains(name)));
                for line in lines.filter(|line| !line.starts_with('#')).chain(up) {
                    let (series, value) = line.rsplit_once(' ').unwrap();
                    let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
                    let series = format!(r#"{name}{{job="spotlevel",instance="{nth}",{labels}"#);
                    self.series.entry(series).or_default().insert(self.minutes, value.to_owned());
                }
            }
            self.minutes += 1;
            clock.sleep_until(next).await;
        }
    }

    fn check(&self, story: &str) {
        let input = self.series.iter().map(|(series, samples)| {
            let mut values = (0..self.minutes).map(|minute| match samples.get(&minute) {
                Some(value) => value.as_str(),
                None if minute > 0 && samples.contains_key(&(minute - 1)) => "stale",
                None => "_",
            });
            json!({"series": series, "values": values.join(" ")})
        });
        let expected: BTreeMap<String, (usize, usize)> =
            serde_json::from_value(project_yaml(EXPECTED)[story].clone()).unwrap();
        let fired = |alerts: String, minute: usize, names: Vec<&String>| -> Value {
            let samples =
                names.iter().map(|name| json!({"labels": format!(r#"{{alertname="{name}"}}"#), "value": 1}));
            json!({
                "expr": format!("group by (alertname) ({alerts})"),
                "eval_time": format!("{minute}m"),
                "exp_samples": samples.collect_vec(),
            })
        };
        let ever = |alerts: &str| format!("max_over_time({alerts}[1d])");
        let mut checks =
            vec![fired(ever(r#"ALERTS{alertstate="firing"}"#), self.minutes - 1, expected.keys().collect())];
        for (name, (quiet_until, firing_at)) in &expected {
            let alerts = format!(r#"ALERTS{{alertstate="firing",alertname="{name}"}}"#);
            checks
                .extend([fired(ever(&alerts), *quiet_until, vec![]), fired(alerts, *firing_at, vec![name])]);
        }
        let test = json!({"interval": "1m", "input_series": input.collect_vec(), "promql_expr_test": checks});
        let file = tempfile::Builder::new().prefix(story).tempfile().unwrap();
        std::fs::write(&file, json!({"rule_files": [project_path(RULES)], "tests": [test]}).to_string())
            .unwrap();
        let run = finish(isolated(tool("promtool")).args(["test", "rules"]).arg(file.path()));
        assert!(
            run.code == Some(0),
            "{}{}\nsee {}",
            run.stdout,
            run.stderr,
            file.keep().unwrap().1.display()
        );
    }
}

/// With few types, which makes it quick.
fn provisioning() -> Scene {
    let scene = Scene::new();
    let kept = ["c6g.xlarge", "m6g.xlarge", "r6g.xlarge", "c6gn.xlarge"];
    scene.world.region.edit_market(|market| {
        Arc::make_mut(&mut market.catalogue).types.retain(|name, _| kept.contains(&name.as_str()));
    });
    scene
}

/// The default settings, but for the pool.
fn observing(cluster: Option<&str>) -> Scene {
    let mut scene = provisioning();
    scene.config.settings = Config::default().settings;
    scene.config.settings.cluster.name = cluster.map(Into::into);
    scene
}

fn with_probes(mut scene: Scene) -> Scene {
    scene.config.settings.state.config_map = Some("kube-system/state".parse().unwrap());
    scene.config.settings.probes.launch.enabled = true;
    scene
}

async fn started(scene: &mut Scene, minutes: usize) -> Scraper {
    let mut scraper = Scraper::default();
    scraper.start(scene);
    scraper.scrape_for(scene, minutes).await;
    scraper
}

async fn with_six_nodes(scene: &mut Scene) -> Scraper {
    scene.world.cluster.deploy(big_pods("web", 6));
    started(scene, 5).await
}

#[test]
fn every_alert_fires_in_some_story() {
    let stories = project_yaml(EXPECTED);
    let fired =
        stories.as_object().unwrap().values().flat_map(|it| it.as_object().unwrap().keys()).collect_vec();
    for rule in rules().iter() {
        assert!(fired.iter().any(|name| rule["alert"] == name.as_str()), "{} is in no story", rule["alert"]);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_healthy_daemon_fires_nothing_through_noisy_scores_a_blip_and_a_new_leader() {
    let mut scene = with_probes(provisioning());
    scene.world.region.configure(|it| (it.score_noise, it.visible_after) = (1, 5 * SECOND));
    let mut scraper = with_six_nodes(&mut scene).await;
    scraper.start(&mut scene);
    scraper.scrape_for(&scene, 15).await;
    scraper.targets[0].daemon.stop().await.unwrap();
    scene.world.region.inject(Fault::on_every_call(CloudFault::Fail("Unavailable")).lasting(2 * MINUTE));
    scraper.scrape_for(&scene, 70).await;
    scraper.check("healthy");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_zone_that_runs_dry_fires_with_the_default_settings_and_with_launch_probes() {
    for (story, mut scene) in
        [("dry-zone", observing(None)), ("dry-zone-probed", with_probes(observing(Some("prod"))))]
    {
        // Just after a probe, which is the longest that the outage can go unseen.
        let mut scraper = started(&mut scene, 31).await;
        scene.world.region.outage(&Offerings::spot_in(ZONES[0]));
        scraper.scrape_for(&scene, 30).await;
        scraper.check(story);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn one_prober_of_two_fires_when_its_scores_stop_and_when_it_dies() {
    for (story, names) in
        [("one-of-two-pods", [Some("a"), Some("b")]), ("one-of-two-addresses", [None, None])]
    {
        let [mut sound, mut failing] = names.map(observing);
        let mut scraper = started(&mut failing, 0).await;
        scraper.targets[0].is_static = names[0].is_none();
        scraper.start(&mut sound);
        scraper.scrape_for(&sound, 3).await;
        failing.world.region.inject(Fault::on(CloudOp::Scores, DENIED));
        scraper.scrape_for(&sound, 47).await;
        scraper.targets[0].daemon.crash();
        scraper.scrape_for(&sound, 15).await;
        scraper.check(story);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_cluster_with_two_dry_zones_a_reclaim_and_a_huge_pod_fires() {
    let mut scene = provisioning();
    ZONES[1..].iter().for_each(|zone| scene.world.region.outage(&Offerings::spot_in(*zone)));
    let mut scraper = with_six_nodes(&mut scene).await;
    let nodes = scene.instances();
    let counts = nodes.iter().counts_by(|it| &it.listed.offering);
    scene.world.region.reclaim(&nodes.iter().find(|it| counts[&it.listed.offering] > 1).unwrap().listed.id);
    scene.world.cluster.deploy(Workload::new("huge", 1).with(|spec| spec.requests.cpu_millis = 400_000));
    scraper.scrape_for(&scene, 65).await;
    scraper.check("skewed");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn denied_launches_fire() {
    let mut scene = provisioning();
    scene.world.region.inject(Fault::on(CloudOp::Launch, DENIED));
    let mut scraper = with_six_nodes(&mut scene).await;
    scraper.scrape_for(&scene, 30).await;
    scraper.check("launches-denied");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn probes_that_cannot_be_ended_fire_and_use_up_the_budget() {
    let mut scene = with_probes(observing(Some("prod")));
    scene.config.settings.probes.launch.daily_budget_usd = Usd(0.02);
    scene.world.region.configure(|it| it.probe_lifetime = 100 * HOUR);
    scene.world.region.inject(Fault::on(CloudOp::Terminate, DENIED));
    started(&mut scene, 25).await.check("probes-run-on");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_forgotten_pause_fires_across_a_change_of_leader() {
    let mut scene = provisioning();
    scene.brake(Brake::pause(Pause::Disruption).into());
    let mut scraper = started(&mut scene, 120).await;
    scraper.start(&mut scene);
    scraper.scrape_for(&scene, 1).await;
    scraper.targets[0].daemon.stop().await.unwrap();
    scraper.scrape_for(&scene, 125).await;
    scraper.check("paused");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_pool_that_left_the_files_and_a_refused_config_fire() {
    let mut scene = provisioning();
    let mut scraper = with_six_nodes(&mut scene).await;
    scene.pool().name = "renamed".into();
    scraper.targets[0].daemon.reload(Ok(scene.config.clone()));
    scraper.scrape_for(&scene, 1).await;
    scene.config.settings.cluster.name = Some("another".into());
    scraper.targets[0].daemon.reload(Ok(scene.config.clone()));
    scraper.scrape_for(&scene, 19).await;
    scraper.check("bad-files");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_drain_that_a_budget_blocks_fires() {
    let mut scene = provisioning();
    let mut scraper = with_six_nodes(&mut scene).await;
    scene.world.cluster.protect(&big_pods("web", 6), Protection::MaxUnavailable(0));
    scene.world.cluster.edit_node(&scene.nodes()[0].name, |node| node.deleting = true);
    scraper.scrape_for(&scene, 70).await;
    scraper.check("blocked-drain");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn many_nodes_that_are_not_ready_fire() {
    let mut scene = provisioning();
    let mut scraper = with_six_nodes(&mut scene).await;
    for node in &scene.nodes()[..4] {
        scene.world.cluster.edit_node(&node.name, |node| node.ready = false);
    }
    scraper.scrape_for(&scene, 20).await;
    scraper.check("not-ready");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn a_lease_that_cannot_be_renewed_fires() {
    let mut scene = provisioning();
    let mut scraper = started(&mut scene, 5).await;
    let denial = ClusterFault::Fail(ClusterError::Denied("forbidden".to_owned()));
    scene.world.cluster.inject(Fault::on(ClusterOp::WriteLease, denial));
    scraper.scrape_for(&scene, 15).await;
    scraper.check("no-lease");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn nodes_that_do_not_take_their_pod_fire() {
    let mut scene = provisioning();
    let mut scraper = started(&mut scene, 2).await;
    scene.world.cluster.deploy(Workload::new("web", 1).with(|spec| spec.requests.cpu_millis = 3600));
    let crowding = async {
        for _ in 0..10 * 30 {
            scene.wait(2 * SECOND).await;
            scene.crowd("main", 500);
        }
    };
    tokio::join!(crowding, scraper.scrape_for(&scene, 10));
    scraper.check("unused-launches");
}

fn steering() -> Scene {
    let mut scene = observing(Some("prod"));
    scene.config.settings.steer.enabled = true;
    scene
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn steering_fires_when_a_watch_fails_for_long() {
    let mut scene = steering();
    let mut scraper = started(&mut scene, 5).await;
    let denial = Doubt::Failing(ClusterError::Denied("forbidden".to_owned()));
    for minutes in [3, 20] {
        scene.world.cluster.stall_watch(Kind::NodeClaim, minutes * MINUTE, Some(denial.clone()));
        scraper.scrape_for(&scene, minutes as usize + 2).await;
    }
    scraper.check("steering-stale");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn steering_fires_when_a_third_claim_bypasses_the_webhook() {
    let mut scene = steering();
    let mut scraper = started(&mut scene, 5).await;
    for (name, minutes) in [("first", 1), ("second", 12), ("third", 14)] {
        let (name, created) = (name.into(), scene.world.clock.now());
        let claim = NodeClaim { name, created, pool: "main".into(), ..NodeClaim::default() };
        scene.world.cluster.apply(Change::NodeClaim(claim.name.clone(), Some(Arc::new(claim))));
        scraper.scrape_for(&scene, minutes).await;
    }
    scraper.check("steering-bypassed");
}
