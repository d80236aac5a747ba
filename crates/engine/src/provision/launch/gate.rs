//! The one check that every fleet passes, when it is planned and again at each send and resend.

use std::collections::{BTreeMap, BTreeSet};

use spotlevel_core::{
    model::{Pause, PoolName, Uid, ZoneName},
    plan::WaitReason,
};
use tokio::sync::watch;

use crate::provision::{Context, context::exclusions, views::PLANNING};

/// Why a pod gets no node just now, in words for `explain`.
pub type Hold = (WaitReason, String);

/// Shared with the calls in flight, since one can wait long for its turn. It admits nothing until it is set.
#[derive(Clone, Default)]
pub struct LaunchGate(watch::Sender<State>);

#[derive(Default)]
struct State {
    hold: Option<Hold>,
    cluster: Uid,
    /// Those that may launch, each with the zones that are excluded for it alone.
    pools: BTreeMap<PoolName, BTreeSet<ZoneName>>,
    excluded_zones: BTreeSet<ZoneName>,
}

impl LaunchGate {
    /// `standing` is the cluster's identity, or why this leader may do nothing.
    pub fn set(&self, standing: Result<Uid, String>, cx: &Context<'_>) {
        let halted = cx.views.behind(PLANNING).or_else(|| standing.clone().err());
        let paused = || (WaitReason::Paused, "spotlevel is paused; run `spotlevel resume`".to_owned());
        let pools = cx
            .pools()
            .map(|pool| &pool.name)
            .filter(|pool| !cx.brakes().retires(pool) && cx.pause_of(pool) != Some(Pause::All));
        self.0.send_replace(State {
            hold: halted.map(|why| (WaitReason::Halted, why)).or_else(|| cx.is_frozen().then(paused)),
            cluster: standing.unwrap_or_default(),
            pools: pools
                .map(|pool| (pool.clone(), cx.zones_excluded_for(pool).into_iter().cloned().collect()))
                .collect(),
            excluded_zones: exclusions(cx).into_keys().collect(),
        });
    }

    /// What stops every launch.
    pub fn hold(&self) -> Option<Hold> {
        self.0.borrow().hold.clone()
    }

    /// The identity that instances are tagged with.
    pub fn cluster(&self) -> Uid {
        self.0.borrow().cluster.clone()
    }

    pub fn admits(&self, pool: &PoolName, zone: &ZoneName) -> bool {
        let State { hold, pools, excluded_zones, .. } = &*self.0.borrow();
        hold.is_none()
            && pools.get(pool).is_some_and(|own| !own.contains(zone))
            && !excluded_zones.contains(zone)
    }
}
