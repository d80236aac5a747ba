//! The evidence that `--live` adds. Each part that AWS refuses is left out and named.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use rand::SeedableRng;
use spotlevel_config::{Config, StateSettings};
use spotlevel_core::{
    Random,
    model::{ClusterState, NodeClass, labels},
};
use spotlevel_engine::{clock::Clock, cloud::paced, diagnose::Facts, probe::Survey, state::Store};

use crate::{
    aws,
    cli::{from_cluster::spinner, remembered},
    outcome::Failure,
};

pub async fn look_up(
    config: &Config,
    cluster: &ClusterState,
    unseen: &mut Vec<String>,
) -> Result<Facts, Failure> {
    let _spinner = spinner("asking AWS");
    let session = aws::session(config.settings.region.as_ref()).await?;
    let (cloud, _) = paced(session.cloud(session.region())?, Clock::System);
    let mut reading = config.clone();
    (reading.settings.probes.launch.enabled, reading.settings.probes.benchmark.enabled) = (false, false);
    // A state file knows which score queries AWS has seen today.
    let store =
        Store::new(&StateSettings { config_map: None, ..config.settings.state.clone() }, None).read_only();
    let random = Random::from_rng(&mut rand::rng());
    let mut survey = Survey::open(reading, cloud.clone(), store, Clock::System, random).await?;
    let running: BTreeSet<_> =
        cluster.nodes.values().filter_map(|node| node.label(labels::INSTANCE_TYPE)).collect();
    survey.consider(None, |it| running.contains(it.name.as_str()));
    remembered::look(&mut survey, session.as_ref(), unseen).await;
    let market = survey.outlooks().swap_remove(0).market;
    let capacity = survey.close().await;
    unseen.extend(capacity.problems.iter().cloned());

    let mut facts = Facts { market, capacity: Arc::new(capacity), ..Facts::default() };
    let selecting =
        config.pools.iter().filter_map(|pool| Some((&config.places.subnets(&pool.name)?.terms, &pool.name)));
    let selecting = selecting.filter(|(terms, _)| !terms.is_empty()).collect_vec();
    for (terms, first) in &selecting {
        if facts.subnets.contains_key(*first) {
            continue;
        }
        // With nothing but subnets to select, no other right is needed.
        let name = config.places.class(first).map_or(first.to_string(), |class| class.name.to_string());
        let class = NodeClass { name: name.into(), subnets: (*terms).clone(), ..NodeClass::default() };
        match cloud.resolve_class(&class, None).await {
            Ok(resolved) => {
                let sharing = selecting.iter().filter(|(other, _)| other == terms);
                facts.subnets.extend(sharing.map(|(_, pool)| ((*pool).clone(), resolved.subnets.clone())));
            }
            Err(error) => {
                unseen.push(format!("The subnets of pool `{first}` could not be read: {}", error.with_fix()))
            }
        }
    }
    Ok(facts)
}
