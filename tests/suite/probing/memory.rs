//! The daemon's footprint while it watches three zones and fifty types. These read Linux's /proc.

use std::process::Command;

use spotlevel_core::{
    catalogue::embedded_market,
    model::{Evidence, TypeName},
};
use spotlevel_sim::Offerings;

use super::rig::*;
use crate::support::{
    process::{Running, eventually, finish, free_address, http_get},
    wire::Wire,
};

const IS_ALONE: &str = "SPOTLEVEL_TEST_IS_ALONE";

fn mib(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn fifty_types() -> Vec<TypeName> {
    let catalogue = embedded_market(&"eu-south-1".into()).unwrap().catalogue;
    let usual = catalogue.types.values().filter(|it| it.is_ordinary() && (4..=8).contains(&it.vcpus));
    let types: Vec<_> = usual.map(|it| it.name.clone()).take(50).collect();
    assert_eq!(types.len(), 50);
    types
}

#[test]
#[ignore = "needs Linux"]
fn observing_through_the_real_sdk_takes_under_fifty_mib() {
    let (wire, folder, address) =
        (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap(), free_address());
    let types = fifty_types();
    let pool = spot_pool("all", &types.iter().map(TypeName::as_str).collect::<Vec<_>>());
    std::fs::write(folder.path().join("pool.yaml"), pool).unwrap();
    let config = folder.path().join("spotlevel.yaml");
    let settings = format!(
        "{{region: eu-south-1, listen: '{address}', pools: [pool.yaml], probes: {{scoreInterval: 1s}}}}"
    );
    std::fs::write(&config, settings).unwrap();
    let daemon = Running::start(wire.spotlevel().args(["run", "-c"]).arg(config));
    eventually("many rounds of scores, and their metrics", || {
        let metrics = http_get(address, "/metrics")?;
        let rounds_done = wire.requests_for("ec2:GetSpotPlacementScores").len() > 100;
        (rounds_done && metrics.contains("spotlevel_placement_score{")).then_some(())
    });
    let (peak, heap) = (mib(daemon.id(), "VmHWM"), mib(daemon.id(), "RssAnon"));
    println!("{peak:.1} MiB resident at the peak; {heap:.1} MiB now that is not the program's file");
    // A debug build's code alone is larger than the target.
    assert!(if cfg!(debug_assertions) { heap } else { peak } < 50.0);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Linux, and a minute"]
async fn memory_is_flat_over_a_month_of_probes_launches_and_reclaims() {
    // Other tests share this process, so the measuring is done in a copy that runs this one alone.
    if std::env::var_os(IS_ALONE).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let run =
            finish(alone.args([&name, "--exact", "--ignored", "--nocapture"]).env(IS_ALONE, "1")).success();
        return println!(
            "{}",
            run.stdout.lines().find(|line| line.contains("MiB")).expect("the copy measured")
        );
    }
    let types = fifty_types();
    let names: Vec<_> = types.iter().map(TypeName::as_str).collect();
    let mut config = with_pools(probing(), &[&names]);
    config.settings.state.config_map = None;
    config.settings.probes.launch.interval = minutes(30);
    let mut rig = Rig::started(&config).await;
    let mut daily = Vec::new();
    for hour in 0..30 * 24 {
        let (zone, name) = ([A, B, C][hour % 3], names[hour % names.len()]);
        rig.region.set_depth(&Offerings::spot_in(zone).of_type(name), (hour % 7 == 0).then_some(0));
        rig.prober().observe(launch(zone, name, None));
        rig.prober().set_activity(running(&[(zone, name, 3)]));
        rig.run_for(hours(1)).await;
        rig.prober().observe(Evidence::Reclaimed(spot(zone, name)));
        assert!(!rig.prober().report().offerings.is_empty() && !rig.prober().take_rows().is_empty());
        if hour % 24 == 23 {
            daily.push(mib(std::process::id(), "RssAnon"));
        }
    }
    let (warm, last) = (daily[6], daily[29]);
    println!("{warm:.1} MiB after a week, and {last:.1} MiB after a month, simulated region included");
    assert!(last <= 1.1 * warm, "{daily:?}");
}
