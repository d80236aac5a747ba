use spotlevel_core::model::{
    CapacityType, FailureReason, InstanceId, LaunchTemplate, Offering, QuotaClass, Tags,
};
use spotlevel_engine::cloud::*;
use spotlevel_sim::*;
use tokio::time::sleep;

use super::{MINUTE, SECOND};

const ZONE: &str = "us-east-2a";

fn region() -> SimRegion {
    World::in_region("us-east-2", 1).unwrap().region
}

fn fleet(token: &str, types: &[&str], count: u32) -> FleetRequest {
    let purpose = Purpose::Node;
    FleetRequest {
        token: token.into(),
        template: LaunchTemplate::default(),
        zone: ZONE.into(),
        subnet: format!("subnet-{ZONE}").into(),
        capacity_type: CapacityType::Spot,
        types: types.iter().map(|name| (*name).into()).collect(),
        count,
        ownership: Ownership {
            cluster: "test".into(),
            cluster_uid: None,
            purpose,
            pool: None,
            intent: None,
            deadline: None,
        },
        tags: Tags::new(),
    }
}

async fn launch_one(region: &SimRegion, token: &str) -> InstanceId {
    region.launch(&fleet(token, &["m6g.large"], 1)).await.unwrap().launched.remove(0).0
}

async fn states(region: &SimRegion) -> Vec<InstanceState> {
    let listed = region.instances(&InstanceFilter::OwnedBy("test".into())).await.unwrap();
    listed.iter().map(|it| it.state).collect()
}

#[tokio::test(start_paused = true)]
async fn a_fleet_puts_capacity_before_its_order_and_names_refusals_only_when_it_falls_short() {
    let (region, types) = (region(), ["m6g.large", "c6g.large", "r6g.large"]);
    for (name, depth) in types.into_iter().zip([1, 11, 10]) {
        region.set_depth(&Offerings::spot_in(ZONE).of_type(name), Some(depth));
    }
    let reply = region.launch(&fleet("a", &types, 3)).await.unwrap();
    let launched: Vec<_> = reply.launched.iter().map(|(_, name)| name.as_str()).collect();
    assert_eq!((launched, reply.refused.len()), (vec!["c6g.large", "c6g.large", "r6g.large"], 0));

    let reply = region.launch(&fleet("b", &types, 20)).await.unwrap();
    assert_eq!((reply.launched.len(), reply.refused.len()), (19, 3));
    assert!(reply.refused.iter().all(|it| it.error.reason == FailureReason::Capacity));
    let bill = region.bill();
    assert_eq!((bill.nodes_asked, bill.nodes_launched, bill.nodes_of_first_type), (23, 22, 1));
}

#[tokio::test(start_paused = true)]
async fn a_fall_in_depth_reclaims_only_the_instances_above_it() {
    let region = region();
    region.launch(&fleet("a", &["m6g.large"], 5)).await.unwrap();
    for (depth, interruptions) in [(5, 0), (3, 2), (3, 2), (2, 3)] {
        region.reclaim_down_to(&Offerings::spot_in(ZONE), depth);
        assert_eq!(region.bill().interruptions, interruptions);
    }
}

#[tokio::test(start_paused = true)]
async fn a_score_can_lag_behind_the_truth_and_be_noisy() {
    let region = region();
    let types = ["m6g.large", "c6g.large", "r6g.large"].map(Into::into).into();
    let query = ScoreQuery { types, target_vcpus: 64 };
    let score = async |wait| {
        sleep(wait).await;
        region.placement_scores(&query).await.unwrap().into_values().next().unwrap()
    };
    region.configure(|it| it.score_lag = 30 * MINUTE);
    score(SECOND).await;
    region.set_depth(&Offerings::spot_in(ZONE), Some(0));
    assert_eq!([score(MINUTE).await, score(29 * MINUTE).await, score(2 * MINUTE).await], [9, 9, 1]);

    region.configure(|it| it.score_noise = 2);
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..48 {
        seen.insert(score(60 * MINUTE).await);
    }
    assert_eq!(Vec::from_iter(seen), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn quota_and_addresses_are_refused_with_their_own_codes() {
    let region = region();
    region.configure(|it| it.quotas.insert((QuotaClass::Standard, CapacityType::Spot), 4));
    let reply = region.launch(&fleet("a", &["m6g.large"], 3)).await.unwrap();
    assert_eq!((reply.launched.len(), reply.refused[0].error.reason), (2, FailureReason::Quota));

    region.configure(|it| {
        it.quotas.clear();
        it.subnets.values_mut().for_each(|subnet| subnet.addresses = 3);
    });
    let reply = region.launch(&fleet("b", &["m6g.large"], 3)).await.unwrap();
    assert_eq!((reply.launched.len(), reply.refused[0].error.reason), (1, FailureReason::Addresses));
}

#[tokio::test(start_paused = true)]
async fn a_token_replays_a_lost_reply_and_refuses_a_changed_request() {
    let region = region();
    region.inject(Fault::on(CloudOp::Launch, CloudFault::LoseReply).times(1));
    let request = fleet("a", &["m6g.large"], 1);
    assert_eq!(region.launch(&request).await.unwrap_err().reason, FailureReason::Server);
    assert_eq!(region.launch(&request).await.unwrap().launched.len(), 1);
    let changed = region.launch(&fleet("a", &["c6g.large"], 1)).await;
    assert_eq!(changed.unwrap_err().code, "IdempotentParameterMismatch");
    assert_eq!((region.live_instances().len(), region.stored_templates().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_new_instance_is_unknown_at_first_and_fails_a_whole_batch() {
    let region = region();
    let old = launch_one(&region, "a").await;
    sleep(MINUTE).await;
    region.configure(|it| it.visible_after = 30 * SECOND);
    let both = [old, launch_one(&region, "b").await];
    assert_eq!(states(&region).await.len(), 1);
    assert!(region.terminate(&both, Shutdown::Graceful).await.unwrap_err().is_unknown_instance());
    assert_eq!(region.live_instances().len(), 2);
    sleep(MINUTE).await;
    region.terminate(&both, Shutdown::Graceful).await.unwrap();
    assert!(region.live_instances().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_outage_warns_then_reclaims_and_the_instance_is_listed_for_an_hour() {
    let region = region();
    let instance = launch_one(&region, "a").await;
    region.outage(&Offerings::spot_in(ZONE));
    let warning = [Notice { instance, kind: NoticeKind::SpotWarning }];
    assert_eq!(region.receive("queue").await.unwrap()[0].notices().unwrap(), warning);

    sleep(MINUTE).await;
    let again = region.receive("queue").await.unwrap().remove(0);
    assert_eq!(again.notices().unwrap(), warning);
    region.acknowledge("queue", &[again.receipt]).await.unwrap();
    assert_eq!((region.queued_messages(), states(&region).await), (0, vec![InstanceState::Live]));

    sleep(MINUTE).await;
    assert_eq!(states(&region).await, [InstanceState::Ended(EndCause::Reclaimed)]);
    sleep(60 * MINUTE).await;
    assert_eq!(states(&region).await, []);
}

#[tokio::test(start_paused = true)]
async fn billing_is_by_the_second_with_a_minimum_of_a_minute() {
    let region = region();
    let hourly = region.price(&Offering::spot(&ZONE.into(), &"m6g.large".into())).0;
    let brief = launch_one(&region, "a").await;
    region.end_instance(&brief, EndCause::Other);
    assert!((region.bill().nodes.0 / hourly - 1.0 / 60.0).abs() < 1e-9);

    launch_one(&region, "b").await;
    sleep(30 * MINUTE - SECOND).await;
    region.scale_spot_prices(&ZONE.into(), 3.0);
    sleep(30 * MINUTE).await;
    assert!((region.bill().nodes.0 / hourly - (1.0 / 60.0 + 0.5 + 1.5)).abs() < 1e-5);
}

#[tokio::test(start_paused = true)]
async fn scores_follow_the_truth_and_new_queries_run_out() {
    let region = region();
    let query = |types: &[&str]| ScoreQuery {
        types: types.iter().map(|it| (*it).into()).collect(),
        target_vcpus: 64,
    };
    let three = query(&["m6g.large", "c6g.large", "r6g.large"]);
    region.configure(|it| it.score_query_limit = 2);
    region.set_depth(&Offerings::spot_in(ZONE), Some(0));
    let scores =
        async |query| region.placement_scores(&query).await.map(|it| Vec::from_iter(it.into_values()));
    assert_eq!(scores(three.clone()).await.unwrap(), [1, 9, 9]);
    assert_eq!(scores(query(&["m6g.large"])).await.unwrap(), [1, 3, 3]);
    assert!(scores(query(&["c6g.large"])).await.unwrap_err().is_query_limit());
    assert!(scores(three).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn one_value_that_is_not_finite_fails_a_whole_batch_of_metrics() {
    let region = region();
    let datum = |value| Datum { name: "Weight".to_owned(), dimensions: Vec::new(), value };
    assert!(region.put_metrics("test", &[datum(1.0), datum(f64::NAN)]).await.is_err());
    region.put_metrics("test", &[datum(2.0)]).await.unwrap();
    assert_eq!(region.stored_metrics(), [("test".to_owned(), datum(2.0))]);
}

#[tokio::test(start_paused = true)]
async fn an_instance_runs_unbilled_while_it_shuts_down() {
    let region = region();
    region.configure(|it| it.shutdown_time = 3 * MINUTE);
    let instance = launch_one(&region, "a").await;
    sleep(2 * MINUTE).await;
    region.terminate(&[instance], Shutdown::Graceful).await.unwrap();
    let (bill, shutting_down) = (region.bill(), [InstanceState::ShuttingDown(EndCause::Other)]);
    sleep(2 * MINUTE).await;
    assert_eq!((states(&region).await, region.live_instances().len()), (shutting_down.to_vec(), 1));
    sleep(2 * MINUTE).await;
    assert_eq!((states(&region).await, region.bill()), (vec![InstanceState::Ended(EndCause::Other)], bill));
    region.inject(Fault::on(CloudOp::Instances, CloudFault::Stale(2 * MINUTE)));
    assert_eq!(states(&region).await, shutting_down);
}
