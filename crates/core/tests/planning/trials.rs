//! Trying out the removal of nodes.

use spotlevel_core::{model::*, plan::*};

use super::{helpers::*, workloads};

/// One node of 8 vCPUs in each zone, with the given pods on each.
fn three_nodes(pods_on_each: usize, spec: PodSpec) -> Snapshot {
    let mut snapshot = cluster([pool("any", &[ARM])]);
    let pods = replicas("web", 3 * pods_on_each, spec);
    for (nth, zone) in ZONES.into_iter().enumerate() {
        snapshot.machines.push(Machine {
            id: id(nth),
            pool: "any".into(),
            offering: Offering::spot(&zone.into(), &"m6g.2xlarge".into()),
            subnet: None,
            node: None,
            custom_labels: Labels::new(),
            stage: Stage::Starting,
            planned_for: pods.iter().skip(nth).step_by(3).map(|pod| pod.key.clone()).collect(),
        });
    }
    snapshot.add(pods);
    snapshot.join();
    snapshot
}

fn id(nth: usize) -> MachineId {
    MachineId::Instance(format!("i-{nth}").into())
}

fn own_vcpus(balances: &[Balance]) -> [u32; 3] {
    ZONES.map(|zone| balances[0].zones[zone].own_vcpus)
}

fn remove(
    simulation: &mut RemovalSimulation,
    nth: usize,
    replacement: &Replacement,
) -> Result<Vec<PlannedNode>, ObjectKey> {
    simulation.vacate(&id(nth), replacement, |_, _| true).map(Option::unwrap)
}

#[test]
fn accepted_removals_use_up_room_and_move_their_pods_on() {
    let snapshot = three_nodes(3, asking(1000, 100));
    let (mut simulation, none) = (RemovalSimulation::new(&snapshot), Replacement::default());
    assert_eq!(remove(&mut simulation, 0, &none).unwrap(), []);
    assert_eq!(
        (own_vcpus(simulation.balances()), simulation.is_awaited(&id(1)), simulation.is_awaited(&id(2))),
        ([0, 8, 8], true, false)
    );
    assert!(remove(&mut simulation, 1, &none).is_err(), "its three new pods need room too");
    assert!(remove(&mut simulation, 2, &none).is_err());
    assert_eq!(own_vcpus(simulation.balances()), [0, 8, 8]);
}

#[test]
fn a_refused_removal_is_shown_the_balance_and_changes_nothing() {
    let snapshot = three_nodes(1, asking(1000, 100));
    let (mut simulation, mut shown) = (RemovalSimulation::new(&snapshot), None);
    let verdict = simulation.vacate(&id(0), &Replacement::default(), |_, balances| {
        shown = Some(own_vcpus(balances));
        false
    });
    assert!(matches!(verdict, Ok(None)));
    assert_eq!(
        (shown, own_vcpus(simulation.balances()), simulation.is_awaited(&id(1))),
        (Some([0, 8, 8]), [8, 8, 8], false)
    );
}

#[test]
fn waiting_pods_get_their_room_before_any_removal() {
    let mut snapshot = three_nodes(3, asking(1000, 100));
    snapshot.add(replicas("late", 10, asking(1000, 100)));
    assert!(remove(&mut RemovalSimulation::new(&snapshot), 0, &Replacement::default()).is_err());
}

#[test]
fn pods_rules_hold_for_a_removal() {
    for spec in [
        PodSpec { anti_affinity: vec![term(labels::HOSTNAME, "web")], ..asking(100, 100) },
        PodSpec { spread: vec![spread(labels::ZONE, "web", true)], ..asking(100, 100) },
    ] {
        let snapshot = three_nodes(1, spec);
        let mut simulation = RemovalSimulation::new(&snapshot);
        assert_eq!(
            remove(&mut simulation, 0, &Replacement::default()).err(),
            Some(ObjectKey::new("default", "web-0"))
        );
        let moved =
            remove(&mut simulation, 0, &Replacement { max_nodes: 1, ..Replacement::default() }).unwrap();
        assert_eq!((moved[0].zone.as_str(), moved[0].vcpus), (A, 1));
    }
}

#[test]
fn a_replacement_keeps_to_its_bounds_with_every_type() {
    let snapshot = three_nodes(7, asking(1000, 100));
    let bounds = |price| Replacement {
        max_nodes: 1,
        zone: Some(C.into()),
        max_price: Some(UsdPerHour(price)),
        max_vcpus: Some(8),
        ..Replacement::default()
    };
    let price = |name: &TypeName| snapshot.market.price(&Offering::spot(&C.into(), name)).unwrap().0;
    let (mut simulation, most) = (RemovalSimulation::new(&snapshot), price(&"c7g.2xlarge".into()));
    assert!(remove(&mut simulation, 0, &bounds(0.001)).is_err());
    let on_demand = Replacement { capacity_type: Some(CapacityType::OnDemand), ..bounds(9.0) };
    assert!(remove(&mut simulation, 0, &on_demand).is_err());
    let moved = remove(&mut simulation, 0, &bounds(most)).unwrap();
    assert!(moved[0].types.iter().all(|name| price(name) <= most));
    assert_eq!(own_vcpus(simulation.balances()), [0, 8, 16]);
}

#[test]
fn a_pass_over_a_cluster_frees_nodes_whose_pods_the_planner_can_then_place() {
    let mut snapshot = workloads::large_cluster(60);
    let mut simulation = RemovalSimulation::new(&snapshot);
    let frees = |id: &MachineId| simulation.vacate(id, &Replacement::default(), |_, _| true).is_ok();
    let freed: Vec<_> = snapshot.machines.iter().map(|it| &it.id).map(frees).collect();
    assert!((3..20).contains(&freed.iter().filter(|freed| **freed).count()), "{freed:?}");
    let first = freed.iter().position(|freed| *freed).unwrap();
    snapshot.machines[first].stage = Stage::Draining;
    let plan = checked(&snapshot);
    assert_eq!((plan.nodes.len(), plan.expected.len()), (0, 20));
}
