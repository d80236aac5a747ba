//! Client-side rate limits.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, LaunchTemplate};
use spotlevel_engine::cloud::{Cloud, FleetRequest, InstanceFilter, Ownership, Purpose, paced};
use spotlevel_sim::{CloudFault, CloudOp, EPOCH, Fault};

use super::rig::*;

/// Sends `count` fleets at once, and gives the moment at which the last was answered.
async fn send(rig: &Rig, cloud: &dyn Cloud, purpose: Purpose, count: usize) -> Timestamp {
    let requests = (0..count).map(|index| FleetRequest {
        token: format!("{purpose}-{}-{index}", rig.clock.now()).into(),
        template: LaunchTemplate::default(),
        zone: A.into(),
        subnet: format!("subnet-{A}").into(),
        capacity_type: CapacityType::Spot,
        types: vec!["m6g.xlarge".into()],
        count: 1,
        ownership: Ownership {
            cluster: "prod".into(),
            cluster_uid: None,
            purpose,
            pool: None,
            intent: None,
            deadline: None,
        },
        tags: Default::default(),
    });
    join_all(requests.map(async |request| cloud.launch(&request).await)).await;
    rig.clock.now()
}

#[tokio::test(start_paused = true)]
async fn launches_keep_within_ec2s_smallest_bucket() {
    let rig = Rig::new();
    let (cloud, _) = paced(Arc::new(rig.region.clone()), rig.clock);
    let done = send(&rig, cloud.as_ref(), Purpose::Node, 45).await;
    let calls = rig.region.calls();
    for (index, call) in calls.iter().enumerate() {
        let elapsed = call.at.duration_since(calls[0].at).as_secs_f64();
        assert!((index + 1) as f64 <= 5.0 + 2.0 * elapsed + 0.01, "call {index} after {elapsed} s");
    }
    assert!(calls.len() == 45 && done < EPOCH + seconds(23));
}

#[tokio::test(start_paused = true)]
async fn real_launches_overtake_waiting_probes() {
    let rig = Rig::new();
    let (cloud, _) = paced(Arc::new(rig.region.clone()), rig.clock);
    tokio::join!(biased; send(&rig, cloud.as_ref(), Purpose::Probe, 10), send(&rig, cloud.as_ref(), Purpose::Node, 10));
    let purposes: Vec<_> = rig.fleets().iter().map(|it| it.ownership.purpose).collect();
    assert_eq!(purposes[12..], [Purpose::Probe; 8]);
}

#[tokio::test(start_paused = true)]
async fn throttling_slows_that_call_alone_until_it_has_passed_and_is_counted() {
    for fault in [CloudFault::Fail("RequestLimitExceeded"), CloudFault::Refuse("RequestLimitExceeded")] {
        let rig = Rig::new();
        let (cloud, meter) = paced(Arc::new(rig.region.clone()), rig.clock);
        let time_twenty = async || {
            let began = rig.clock.now();
            send(&rig, cloud.as_ref(), Purpose::Node, 20).await.duration_since(began).as_secs()
        };
        let calm = time_twenty().await;
        rig.region.inject(Fault::on(CloudOp::Launch, fault).times(20));
        assert!(time_twenty().await > 4 * calm);
        let began = rig.clock.now();
        cloud.instances(&InstanceFilter::OwnedBy("prod".into())).await.unwrap();
        assert!(rig.clock.now() < began + seconds(1));
        rig.clock.sleep(minutes(3)).await;
        assert_eq!(time_twenty().await, calm);
        let counts: Vec<_> =
            meter.counts().into_iter().map(|it| (it.operation, it.calls, it.throttles)).collect();
        assert_eq!(counts, [("instances".to_owned(), 1, 0), ("launch".to_owned(), 60, 20)]);
    }
}
