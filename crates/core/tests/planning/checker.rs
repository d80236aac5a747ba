//! The independent checker must notice a plan that is wrong.

use std::sync::Arc;

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

#[test]
fn the_checker_objects_to_each_kind_of_spoiled_plan() {
    fn respecify(snapshot: &mut Snapshot, edit: impl Fn(&mut PodSpec)) {
        let mut spec = asking(1000, 1024);
        edit(&mut spec);
        snapshot.add(replicas("web", 9, spec));
    }
    type Spoiler = fn(&mut Snapshot, &mut Plan);
    let spoilers: [(&str, Spoiler); 16] = [
        ("too little room", |snapshot, _| snapshot.apply(daemon_set("heavy", asking(1000, 0)))),
        ("too little room", |snapshot, _| respecify(snapshot, |it| it.requests.memory_bytes *= 3)),
        ("does not select", |snapshot, _| {
            respecify(snapshot, |it| it.node_selector = selector(FAMILY, &["c6g"]))
        }),
        ("anti-affinity", |snapshot, _| {
            respecify(snapshot, |it| it.anti_affinity = vec![term(labels::HOSTNAME, "web")])
        }),
        ("affinity is not met", |snapshot, _| {
            respecify(snapshot, |it| it.affinity = vec![term(labels::ZONE, "web")])
        }),
        ("skew", |snapshot, _| {
            snapshot.apply(full_node("n", "elsewhere", 1).into());
            respecify(snapshot, |it| it.spread = vec![spread(labels::ZONE, "web", true)]);
        }),
        ("host port", |snapshot, _| {
            respecify(snapshot, |it| {
                it.host_ports = vec![HostPort { port: 1, protocol: "TCP".into(), address: None }]
            });
        }),
        ("taint", |snapshot, _| Arc::make_mut(&mut snapshot.pools[0]).taints.push(Taint::no_schedule("x"))),
        ("limit on memory", |snapshot, _| {
            Arc::make_mut(&mut snapshot.pools[0]).limits = [("memory".into(), 30 * GIB)].into()
        }),
        ("cooling down", |snapshot, _| dry_up(snapshot, "any", A)),
        ("overfull", |snapshot, _| resolve(snapshot, &[("a", A, 3), ("b", B, 99), ("c", C, 99)])),
        ("may not cause a launch", |snapshot, _| {
            snapshot.add(placed(replicas("web", 1, asking(1, 1)), Placement::New))
        }),
        ("neither a place nor a reason", |snapshot, _| snapshot.add(replicas("late", 1, asking(1, 1)))),
        ("differs in architecture", |_, plan| plan.nodes[0].types.push("c6i.xlarge".into())),
        ("appears twice", |_, plan| plan.nodes.push(plan.nodes[0].clone())),
        ("an empty node", |_, plan| {
            plan.nodes.push(PlannedNode { pods: Vec::new(), ..plan.nodes[0].clone() })
        }),
    ];
    let mut snapshot = cluster([pool("any", &[ARM, (CPU, &["4"])])]);
    resolve(&mut snapshot, &[("a", A, 99), ("b", B, 99), ("c", C, 99)]);
    respecify(&mut snapshot, |_| {});
    let plan = checked(&snapshot);
    for (objection, spoil) in spoilers {
        let (mut snapshot, mut plan) = (snapshot.clone(), plan.clone());
        spoil(&mut snapshot, &mut plan);
        let faults = check(&snapshot, &plan);
        assert!(faults.iter().any(|fault| fault.contains(objection)), "{objection}: {faults:?}");
    }
}
