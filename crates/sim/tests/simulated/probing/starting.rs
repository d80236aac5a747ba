//! A daemon that starts while EC2 is down.

use spotlevel_engine::status::ProblemKind;
use spotlevel_sim::{CloudFault, Fault, World};

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn a_daemon_that_waits_for_ec2_says_so_counts_the_errors_and_claims_no_spending() {
    let mut world = World::in_region("eu-south-1", 1).unwrap();
    world.region.inject(Fault::on_every_call(CloudFault::Fail("Unavailable")).lasting(minutes(2)));
    let daemon = world.start(&probing());
    world.run_for(minutes(1)).await;
    let status = daemon.status();
    assert!(
        status.problems_by_kind[&ProblemKind::StartUp][0].contains("Unavailable"),
        "{:?}",
        status.problems
    );
    assert!(status.aws_calls.iter().any(|count| count.errors > 1));
    assert_eq!((status.ready, status.capacity.spent_today), (false, None));

    world.run_for(minutes(4)).await;
    let status = daemon.status();
    assert_eq!((status.ready, status.all_problems().count()), (true, 0));
}
