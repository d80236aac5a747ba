//! Deleting launch templates that are old or whose pools are retiring.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_core::model::{Brakes, ClusterName};

use crate::{
    cloud::{Cloud, CloudResult},
    provision::{Context, Effects, Event, Intents},
    status::ProblemKind,
};

pub const RETIREMENT_POLL: Duration = Duration::from_secs(3);
const CLEAR_EVERY: Duration = Duration::from_secs(6 * 3600);
/// One that is still wanted is simply created again by its next launch.
const TEMPLATE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct TemplateCleaner {
    last_began: Option<Timestamp>,
    clearing: bool,
    /// The templates of retiring pools that the last run found, and the brakes that it ran under.
    found: Option<(Brakes, usize)>,
}

pub fn is_retiring(brakes: &Brakes) -> bool {
    brakes.retirements().next().is_some()
}

impl TemplateCleaner {
    pub fn found_under(&self, brakes: &Brakes) -> Option<usize> {
        self.found.as_ref().filter(|(seen, _)| seen == brakes).map(|(_, found)| *found)
    }

    pub fn forget_found(&mut self) {
        self.found = None;
    }

    pub fn clear(&mut self, intents: &Intents, cx: &Context<'_>, fx: &mut Effects) {
        let brakes = cx.brakes().clone();
        let cleared = self.found_under(&brakes) == Some(0);
        let wait = if is_retiring(&brakes) && !cleared { RETIREMENT_POLL } else { CLEAR_EVERY };
        // A launch in flight could create its template again.
        let busy = self.clearing || cx.is_frozen() || intents.machines().next().is_some();
        if busy || self.last_began.is_some_and(|last| !fx.is_due(last + wait, cx)) {
            return;
        }
        (self.clearing, self.last_began) = (true, Some(cx.now));
        let (cloud, cluster, now) = (fx.io.cloud.clone(), cx.cluster_name(), cx.now);
        fx.call(async move {
            let found = clear_templates(cloud.as_ref(), &cluster, &brakes, now).await;
            Event::TemplatesCleared(brakes, found)
        });
    }

    pub fn take_cleared(
        &mut self,
        brakes: Brakes,
        found: CloudResult<usize>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        self.clearing = false;
        match found {
            Ok(found) => self.found = Some((brakes, found)),
            Err(error) => fx.problems.raise(
                ProblemKind::LaunchTemplates,
                format!("clearing launch templates: {}", error.with_fix()),
                cx.now,
            ),
        }
    }
}

/// Deletes old templates and those of retiring pools, and says how many of the latter it found.
async fn clear_templates(
    cloud: &dyn Cloud,
    cluster: &ClusterName,
    brakes: &Brakes,
    now: Timestamp,
) -> CloudResult<usize> {
    let mut retiring = 0;
    for template in cloud.templates(cluster).await? {
        let retires = brakes.retires_all() || template.pool.as_ref().is_some_and(|pool| brakes.retires(pool));
        if retires || now >= template.created + TEMPLATE_LIFE {
            cloud.delete_template(&template.name).await?;
        }
        retiring += usize::from(retires);
    }
    Ok(retiring)
}
