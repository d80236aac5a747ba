//! One cluster for each cause. They are diagnosed both from a file and from a real control plane.

use serde_json::{Value, json};
use spotlevel_core::model::labels;

use super::scene::{A, B, C, Scene, assert_says, causes, class, pool};
use crate::support::wire::Wire;

pub struct Case {
    pub scene: Scene,
    /// What to do to the region. A case that has this is run with `--live`.
    region: Option<fn(&Wire)>,
    causes: &'static [&'static str],
    /// What the first finding must say.
    evidence: &'static [&'static str],
}

impl Case {
    pub fn command(&self) -> (std::process::Command, Wire) {
        let wire = Wire::in_region("eu-south-1");
        // The simulated prices differ by chance, and by more than enough to count.
        wire.region.edit_market(|market| {
            let prices = market.spot[A].clone();
            market.spot.values_mut().for_each(|zone| zone.extend(prices.clone()));
        });
        let mut command = wire.spotlevel();
        command.args(["diagnose", "-o", "json"]);
        if let Some(change) = self.region {
            change(&wire);
            command.arg("--live");
        }
        (command, wire)
    }

    #[track_caller]
    pub fn assert_is(&self, diagnosis: &Value, wire: &Wire) {
        assert_eq!(causes(diagnosis), self.causes, "{diagnosis:#}");
        assert_says(&diagnosis["findings"][0]["message"], self.evidence);
        assert_eq!(wire.changes(), Vec::<String>::new());
        assert_eq!(wire.requests().is_empty(), self.region.is_none());
    }
}

/// The pool `web`, with this many nodes in each zone, whose pods could run anywhere.
pub fn web(counts: [usize; 3]) -> Scene {
    let scene = Scene::of([pool("web", &[]), class(&[A, B, C])]);
    [A, B, C]
        .into_iter()
        .zip(counts)
        .fold(scene, |scene, (zone, count)| scene.running("web", "web", zone, count, &json!({})))
}

pub fn per_zone_pools() -> Scene {
    Scene::of([pool("spot-a", &[A]), pool("spot-b", &[B]), class(&[A, B])])
}

pub fn in_zone(zone: &str) -> Value {
    json!({"nodeSelector": {labels::ZONE: zone}})
}

fn score(wire: &Wire, zone: &str, score: u8) {
    let id = wire.region.catalogue_now().zones[zone].id.clone();
    wire.region.configure(|it| it.fixed_scores.insert(id, Some(score)));
}

pub fn cases() -> Vec<Case> {
    let case = |scene, causes, evidence| Case { scene, region: None, causes, evidence };
    let live =
        |scene, region: fn(&Wire), causes, evidence| Case { scene, region: Some(region), causes, evidence };
    vec![
        case(web([2, 2, 1]), &[][..], &[][..]),
        live(web([2, 2, 1]), |_| {}, &[][..], &[][..]),
        case(
            per_zone_pools().nodes("spot-a", A, 1).nodes("spot-b", B, 9),
            &["pool-order"],
            &["`spot-b` is tried before `spot-a`", "last in the alphabet", "36 of the 40 arm64 vCPUs"],
        ),
        case(
            Scene::of([pool("web", &[B]), class(&[A, B, C])]).nodes("web", B, 3),
            &["single-zone-pool"],
            &["only in eu-south-1b", "its requirements leave out eu-south-1a and eu-south-1c"],
        ),
        case(
            Scene::of([pool("web", &[A, B, C]), class(&[A, B])]).nodes("web", A, 3).nodes("web", B, 3),
            &["zone-left-out"],
            &["has no subnet in eu-south-1c"],
        ),
        case(
            web([1, 1, 1]).running("cache", "web", B, 4, &in_zone(B)),
            &["pinned-pods"],
            &["4 pods in eu-south-1b", "`default/cache` by the nodeSelector"],
        ),
        case(
            web([1, 1, 1]).node_group("legacy", &[A; 4]),
            &["single-zone-pool"],
            &["Node group `legacy` holds 16 of the 28", "no node in eu-south-1b and eu-south-1c"],
        ),
        case(web([1, 5, 1]), &["no-zone-spread"], &["5 pods with no such rule"]),
        live(
            web([1, 4, 4]),
            |wire| score(wire, A, 1),
            &["scarce-capacity"],
            &["scores eu-south-1a at 1 out of 10"],
        ),
        live(
            web([1, 4, 4]),
            |wire| wire.region.scale_spot_prices(&A.into(), 1.4),
            &["price"],
            &["40% more in eu-south-1a"],
        ),
        live(
            web([1, 4, 4]),
            |wire| {
                wire.region
                    .configure(|it| it.subnets.get_mut("subnet-eu-south-1a").unwrap().reported_free = Some(3))
            },
            &["subnet-addresses"],
            &["subnet-eu-south-1a, has 3 free addresses"],
        ),
        case(
            web([1, 1, 1]).databases("web", C, 4),
            &["zonal-volumes"],
            &["Volumes keep 4 pods in eu-south-1c", "`default/db`"],
        ),
    ]
}
