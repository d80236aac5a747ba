//! The status page, in a real browser.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, http::StatusCode, response::Html, routing::get};
use spotlevel_engine::status::{Mode, Status};
use spotlevel_http::Overview;
use spotlevel_sim::{Offerings, in_virtual_time};

use super::{
    fixture::{assert_has_all, busy, busy_with_names, follower_of, on_loopback, serve},
    history::busy_with_history,
    scene::{MINUTE, Scene, ZONES, big_pods},
};
use crate::support::process::{finish, http_get, isolated, tool};

/// The page's body, without its script, after ten seconds of the browser's virtual time.
/// With `SPOTLEVEL_SCREENSHOT=FILE.png`, it saves a picture too.
pub fn rendered(address: SocketAddr) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = isolated(tool("chromium"));
    chromium
        .env("HOME", profile.path())
        // Chromium's sandbox does not start as root, which CI is.
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--no-proxy-server",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(["--virtual-time-budget=10000", "--dump-dom", &format!("http://{address}/")]);
    if let Ok(file) = std::env::var("SPOTLEVEL_SCREENSHOT") {
        chromium.args([&format!("--screenshot={file}"), "--window-size=1200,1500"]);
    }
    let document = finish(&mut chromium).success().stdout;
    let body = document.split_once("<body>").unwrap().1;
    body.rsplit_once("<script type=").unwrap().0.to_owned()
}

#[test]
fn the_page_needs_nothing_from_outside() {
    let served = serve(busy());
    let document = http_get(served.address, "/").unwrap().replace("http://www.w3.org/2000/svg", "");
    assert!(!document.contains("://") && !document.contains("src=") && !document.contains("@import"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_balance_weights_probes_decisions_and_waiting_pods_in_words() {
    let served = serve(busy_with_history());
    let body = rendered(served.address);
    assert_has_all(
        &body,
        &[
            "▲ skewed",
            "skew 0.80",
            "✓ level within one node",
            "<strong>0.25</strong><b>▼ short for 12 min</b><small>score 3</small>",
            "±0.12 · launches, 2 min ago",
            "m7g.xlarge in eu-south-1a<small>EC2 gave fewer instances than were asked for",
            "aria-label=\"eu-south-1a arm64, lowest 25%\"",
            "aria-label=\"eu-south-1b other, lowest 5\"",
            "The gap between zones is 80 vCPUs, and the largest node has 4.",
            // The fuller zone's 90 vCPUs take 1/1.08 of the track, and a share is 50.
            "class=\"share\" style=\"left: 51.44",
            "score stale",
            "<polyline points=\"0,0 50,1 100,0.75\">",
            "✕ 0 of 2: capacity",
            "eu-south-1a is short",
            "ip-10-0-1-9 and 1 more",
            "it asks for 400 vCPUs<small>shop/web-0, shop/web-1</small>",
            "Blocked: the budget shop/web",
            "spotlevel resume",
            "eu-south-1c takes no new nodes (operator) for another 2 h",
            "only for pool general. The reason given is \"prod is busy\". Undo it with: spotlevel resume --pool general",
            "unknown zone eu-south-1z",
            "pricing:GetProducts is denied",
        ],
    );
    for slip in ["SIMULATED", "undefined", "NaN", "null", "[object", "does not answer"] {
        assert!(!body.contains(slip), "{slip} in {body}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_dry_run_of_steering_shows_its_decisions_and_the_zones_as_they_would_be() {
    let mut status = Status { mode: Mode::DryRun, ..busy() };
    let (provisioner, dry_run) = (status.provisioner.take().unwrap(), status.dry_run.take().unwrap());
    let steering = status.steering.as_mut().unwrap();
    (steering.decisions, steering.balance_if_steered) = (provisioner.decisions, Some(dry_run.balance));
    let reason = steering.decisions[0].reason.clone();
    let page = rendered(serve(status).address);
    assert_has_all(
        &page,
        &["No claim is changed.", "Had the new claims been steered", "What and why", &reason],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_tiles_keep_virtual_apart_from_real_and_claim_nothing_that_is_not_known() {
    let tile = |title: &str, value: &str| format!("<small>{title}</small><strong>{value}</strong>");
    let served = serve(busy());
    let dry_run = rendered(served.address);
    let tiles = [
        ("Zones now", "Skewed"),
        ("Zones under spotlevel", "Level"),
        ("Cost now", "$1.50/h"),
        ("Virtual cost", "$1.25/h"),
        ("Virtual nodes", "10"),
        ("Pods that would wait", "2"),
    ];
    tiles.iter().for_each(|(title, value)| assert_has_all(&dry_run, &[&tile(title, value)]));
    assert!(!dry_run.contains("Probes today") && !dry_run.contains("<small>Nodes"), "{dry_run}");

    let mut status = Status { dry_run: None, cluster_cost: Some(Default::default()), ..busy() };
    status.balance[0].zones.pop_first();
    let capacity = Arc::make_mut(&mut status.capacity);
    capacity.spend_estimated = true;
    capacity
        .weights
        .iter_mut()
        .for_each(|row| (row.short, row.short_since, row.grounds) = Default::default());
    served.status.send_replace(status.into());
    let blind = rendered(served.address);
    let tiles =
        [("Zones", "One zone"), ("Spot capacity", "Unknown"), ("Cluster cost", "Unknown"), ("Nodes", "10")];
    tiles.iter().for_each(|(title, value)| assert_has_all(&blind, &[&tile(title, value)]));
    assert_has_all(&blind, &["at most, of $5.00", "<strong>unknown</strong>"]);
    assert!(!blind.contains("<strong>0.90"), "{blind}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_dry_run_beside_a_lopsided_cluster_shows_its_real_zones_and_the_virtual_ones() {
    let status = in_virtual_time(async {
        let mut scene = Scene::new();
        ZONES[1..].iter().for_each(|zone| scene.world.region.outage(&Offerings::spot_in(*zone)));
        let mut live = scene.start_unwatched();
        scene.run(&big_pods("web", 6)).await;
        live.stop().await.unwrap();
        scene.world.region.restore(&Offerings::spot());
        let dry = scene.world.start_with(&scene.config, |daemon| daemon.dry_run = true);
        scene.wait(MINUTE).await;
        Status::clone(&dry.status())
    });
    let served = serve(status);
    assert_has_all(
        &rendered(served.address),
        &[
            "Zones now</small><strong>Skewed</strong><small>skew 1.00",
            "Zones under spotlevel</small><strong>Level</strong><small>skew 0.00",
            "Virtual nodes</small><strong>6</strong>",
            "no launch has tested it",
            "share 33%",
        ],
    );
}

/// Shows the page in a frame 390 pixels wide, and lists what sticks out of its parent or of the frame.
const NARROW: &str = r#"<body><p id="out"></p><iframe src="page" width="390" height="6000"></iframe><script type="module">
    await new Promise((done) => setTimeout(done, 3500));
    const all = [...frames[0].document.querySelectorAll("main *, header *")].filter((it) => !it.closest("svg > *"));
    const right = (it) => it.getBoundingClientRect().right;
    const box = (it) => it.parentElement.closest("section, .tile, .heat td, body");
    const clipped = all.filter((it) => right(it) > Math.min(390, right(box(it))) + 0.5);
    out.textContent = `${frames[0].document.querySelectorAll(".strip").length} strips, clipped: [${clipped.map((it) => it.tagName + " " + it.textContent.slice(0, 30))}]`;
</script>"#;

#[test]
#[ignore = "needs Chromium"]
fn nothing_is_clipped_at_the_width_of_a_phone() {
    let long_names = busy_with_names("-with-a-name-as-long-as-kubernetes-allows-a-label-to-be");
    let served = serve(Status { history: busy_with_history().history, ..long_names });
    let copy = |path| http_get(served.address, path).unwrap();
    let routes = Router::new()
        .route("/", get(Html(NARROW)))
        .route("/page", get(Html(copy("/"))))
        .route("/api/v1/status", get(copy("/api/v1/status")))
        .route("/api/v1/history", get(copy("/api/v1/history")));
    let (address, _runtime) = on_loopback(|listener| async { axum::serve(listener, routes).await.unwrap() });
    assert_has_all(&rendered(address), &["5 strips, clipped: []"]);
}

#[test]
#[ignore = "needs Chromium"]
fn hostile_names_are_shown_as_text() {
    let served = serve(busy_with_names("\"><img src=x onerror=alert(1)><script>document.body.remove()"));
    let body = rendered(served.address);
    assert!(!body.contains("<img") && !body.contains("<script"), "{body}");
    for name in ["prod", "general", "default", "eu-south-1a", "web-0", "ip-10-0-1-7", "400 vCPUs", "is short"]
    {
        assert_has_all(&body, &[&format!("{name}\"&gt;&lt;img src=x onerror=alert(1)&gt;")]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_copes_with_a_daemon_that_knows_nothing_yet_and_with_a_follower() {
    let served = serve(Status { leader: true, ..Status::default() });
    assert_has_all(&rendered(served.address), &["Nothing is known yet", "Launch probes are off"]);
    served.status.send_replace(follower_of(Some("spotlevel-a")).into());
    assert_has_all(&rendered(served.address), &["Not the leader", "Ask spotlevel-a"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_follows_changes_and_says_when_the_daemon_stops_answering() {
    let document = http_get(serve(busy()).address, "/").unwrap();
    let replies =
        Arc::new(Mutex::new([busy(), Status { cluster: Some("renamed".into()), ..busy() }].into_iter()));
    let next_reply = move || async move {
        let status = replies.lock().unwrap().next();
        status.map(|status| Json(Overview::of(&status))).ok_or(StatusCode::BAD_GATEWAY)
    };
    let routes = Router::new().route("/", get(Html(document))).route("/api/v1/status", get(next_reply));
    let (address, _runtime) = on_loopback(|listener| async { axum::serve(listener, routes).await.unwrap() });
    assert_has_all(&rendered(address), &["renamed", "does not answer (HTTP 502)", "class=\"stale\""]);
}
