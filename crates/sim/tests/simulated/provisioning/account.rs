//! What the provisioner knows of the account.

use std::sync::Arc;

use spotlevel_config::Config;
use spotlevel_core::catalogue::embedded_market;
use spotlevel_engine::{clock::Clock, provision::Account};
use spotlevel_sim::{CloudFault, CloudOp, EPOCH, Fault, SimRegion};

use super::scene::MINUTE;

#[tokio::test(start_paused = true)]
async fn a_failure_to_read_shifts_is_forgotten_once_zonal_shift_is_turned_off() {
    let clock = Clock::starting_at(EPOCH, 1);
    let region = SimRegion::new(embedded_market(&"eu-south-1".into()).unwrap(), clock, 1);
    region.inject(Fault::on(CloudOp::ShiftedZones, CloudFault::Fail("AccessDeniedException")));
    let mut config = Config::default();
    config.settings.cluster.name = Some("prod".into());
    let mut account = Account::new(Arc::new(config), Arc::new(region.clone()), clock);
    account.start().await.unwrap();
    assert_eq!(account.problems().count(), 1);

    region.configure(|it| it.cluster_info.zonal_shift_arn = None);
    while clock.now() < EPOCH + 4 * MINUTE {
        account.step().await;
    }
    assert_eq!(account.problems().next(), None);
}
