use crate::support::process::{Running, eventually, finish, free_address, http_get, spotlevel};

#[test]
fn the_demo_tells_of_an_outage_and_a_refill_and_says_that_it_is_simulated() {
    let address = free_address();
    let mut demo = Running::start(spotlevel().args(["demo", "--listen", &address.to_string()]));
    let story =
        eventually("the story's end", || Some(demo.output()).filter(|it| it.contains("other zone runs dry")));
    let chapters =
        ["SIMULATED", "filled evenly", "has fallen", "keep running", "recovers", "Refilling", "level again"];
    let places = chapters.map(|chapter| story.find(chapter));
    assert!(places[0].is_some() && places.is_sorted(), "{story}");

    let status: serde_json::Value =
        serde_json::from_str(&http_get(address, "/api/v1/status").unwrap()).unwrap();
    assert_eq!(status["simulated"], true);
    assert!(demo.sigterm().success());
}

#[test]
fn the_demo_ends_by_itself_when_given_a_time() {
    let finished = finish(spotlevel().args(["demo", "--listen", "127.0.0.1:0", "--for", "1s"])).success();
    assert!(finished.stdout.contains("http://127.0.0.1:") && !finished.stdout.contains(":0/"));
}
