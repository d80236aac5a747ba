#!/usr/bin/env python3
"""Times `spotlevel plan`, as a whole process, on the shapes that real clusters have.

Usage: benches/shapes.py BINARY [SHAPE...]. Each shape runs at its full size and at a tenth of it.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

Manifests = Iterator[str]

REGION = "us-east-2"
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
FAMILIES = [f"{kind}{make}" for kind in "cmr" for make in "5 5a 5d 5n 6a 6g 6gd 6i 6id 6in 7a 7g 7gd 7i 8g".split()]


def pool(name: str, requirement: str = "", template: str = "", labels: str = "", spec: str = "") -> str:
    return f"""apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {{name: {name}}}
spec:
  {spec}
  template:
    metadata: {{labels: {{{labels}}}}}
    spec:
      {template}
      requirements: [{{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}}, {requirement}]
"""


def container(millis: int, mib: int) -> str:
    return f"containers: [{{name: app, image: app, resources: {{requests: {{cpu: {millis}m, memory: {mib}Mi}}}}}}]"


def usual_size(dice: random.Random) -> str:
    return container(dice.choice([100, 250, 500, 1000, 1500]), dice.choice([100, 256, 512, 1024, 2048, 4096]))


def own_size(dice: random.Random) -> str:
    return container(dice.randrange(100, 2000), dice.randrange(128, 4096))


def pod(name: str, app: str, *fields: str, namespace: str = "default") -> str:
    head = f"apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: {namespace}, labels: {{app: {app}}}}}\n"
    return head + "spec:\n" + "".join(f"  {field}\n" for field in fields)


def workload(kind: str, name: str, replicas: int, *fields: str, spec: str = "") -> str:
    return f"""apiVersion: apps/v1
kind: {kind}
metadata: {{name: {name}}}
spec:
  replicas: {replicas}
  {spec}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
""" + "".join(f"      {field}\n" for field in fields)


def term(key: str, app: str) -> str:
    return f"topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}"


def spread(key: str, app: str, otherwise: str = "DoNotSchedule") -> str:
    return f"topologySpreadConstraints: [{{{term(key, app)}, maxSkew: 1, whenUnsatisfiable: {otherwise}}}]"


def affinity(kind: str, key: str, app: str) -> str:
    return f"affinity: {{{kind}: {{{REQUIRED}: [{{{term(key, app)}}}]}}}}"


def karpenter_mix(pods: int, dice: random.Random) -> Manifests:
    """Five equal parts: plain, spread by zone, spread by host, affine by zone, and one to a host."""
    yield pool("default")
    for nth in range(pods):
        own, other = dice.choices("abcdefg", k=2)
        app, rule = [
            (own, ""),
            (own, spread(ZONE, other)),
            (own, spread(HOST, other)),
            (f"near-{own}", affinity("podAffinity", ZONE, f"near-{own}")),
            ("apart", affinity("podAntiAffinity", HOST, "apart")),
        ][nth % 5]
        yield pod(f"pod-{nth}", app, usual_size(dice), rule)


def unlike(pods: int, dice: random.Random) -> Manifests:
    """Each pod has its own namespace, requests, zone spread rule and node affinity."""
    yield pool("default")
    for nth in range(pods):
        key = ["node.kubernetes.io/instance-type", "example.com/rack"][nth % 2]
        terms = f"[{{matchExpressions: [{{key: {key}, operator: NotIn, values: [v{nth}]}}]}}]"
        nodes = f"affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: {terms}}}}}}}"
        yield pod("web", "web", own_size(dice), spread(ZONE, "web"), nodes, namespace=f"team-{nth}")


def tenants(count: int, dice: random.Random) -> Manifests:
    """Each tenant selects its own value of a label that the pool leaves open. Every other one spreads by zone."""
    yield pool("default", "{key: example.com/tenant, operator: Exists}")
    for nth in range(count):
        rule = spread(ZONE, f"t{nth}") if nth % 2 else ""
        yield pod(f"pod-{nth}", f"t{nth}", own_size(dice), f"nodeSelector: {{example.com/tenant: t{nth}}}", rule)


def alike_pools(pods: int, dice: random.Random) -> Manifests:
    """A pool for every ten pods, each with every type. Any pod may use any pool."""
    yield from (pool(f"pool-{nth}", labels=f"team: t{nth}") for nth in range(pods // 10))
    yield from (pod(f"pod-{nth}", "app", own_size(dice)) for nth in range(pods))


def unlike_pools(pods: int, dice: random.Random) -> Manifests:
    """The same, but each pool has its own eight families and a limit."""
    for nth in range(pods // 10):
        families = f"{{key: karpenter.k8s.aws/instance-family, operator: In, values: {dice.sample(FAMILIES, 8)}}}"
        yield pool(f"pool-{nth}", families, spec="limits: {cpu: 1000}")
    yield from (pod(f"pod-{nth}", "app", own_size(dice)) for nth in range(pods))


def teams(pods: int, dice: random.Random) -> Manifests:
    """A tainted pool for every hundred pods, which belong to ten Deployments that select it."""
    for team in range(pods // 100):
        taint = f"{{key: team, value: t{team}, effect: NoSchedule}}"
        yield pool(f"team-{team}", template=f"taints: [{taint}]", labels=f"team: t{team}")
        for nth in range(10):
            place = f"nodeSelector: {{team: t{team}}}", f"tolerations: [{taint}]"
            yield workload("Deployment", f"app-{team}-{nth}", 10, own_size(dice), *place)


def charts(pods: int, dice: random.Random) -> Manifests:
    """Workloads of five replicas, one to a host, that prefer to spread by zone. A fifth have volumes."""
    yield pool("default")
    yield """apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
"""
    volumes = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3}}]"
    for nth in range(pods // 5):
        name = f"app{nth}"
        rules = affinity("podAntiAffinity", HOST, name), spread(ZONE, name, "ScheduleAnyway")
        kind, spec = ("Deployment", "") if nth % 5 else ("StatefulSet", volumes)
        yield workload(kind, name, 5, own_size(dice), *rules, spec=spec)


def running(pods: int, dice: random.Random) -> Manifests:
    """Half of the pods run, ten to a node, and the other half are new. All have their own requests."""
    yield pool("default")
    for node in range(pods // 20):
        labels = f"{ZONE}: {REGION}{'abc'[node % 3]}, kubernetes.io/arch: amd64, {HOST}: node-{node}"
        room = "{cpu: 16, memory: 32Gi, pods: 110}"
        yield f"""apiVersion: v1
kind: Node
metadata: {{name: node-{node}, labels: {{{labels}}}}}
status: {{capacity: {room}, allocatable: {room}}}
"""
        for nth in range(20):
            place = f"nodeName: node-{node}" if nth < 10 else spread(ZONE, f"a{node}")
            yield pod(f"pod-{node}-{nth}", f"a{node}", own_size(dice), place)


def over_limit(pods: int, dice: random.Random) -> Manifests:
    """The pool's limit has room for about a tenth of the pods, and each of the others gets its reason."""
    yield pool("default", spec=f"limits: {{cpu: {pods // 10}}}")
    yield from (pod(f"pod-{nth}", "app", own_size(dice)) for nth in range(pods))


Shape = Callable[[int, random.Random], Manifests]
PODS: dict[Shape, int] = {
    karpenter_mix: 20_000,
    unlike: 20_000,
    tenants: 2_000,
    alike_pools: 2_000,
    unlike_pools: 2_000,
    teams: 20_000,
    charts: 20_000,
    running: 20_000,
    over_limit: 20_000,
}


@dataclass
class Result:
    seconds: float
    mib: float
    usd_per_hour: float
    mean_skew: float
    waiting: int


def plan(binary: str, path: Path) -> Result:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        command = [binary, "plan", "--region", REGION, "-o", "json", "-f", str(path)]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=errors).pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed: {errors.read().decode()}")
        report = json.load(output)
    vcpus = [sum(zone["ownVcpus"] + zone["otherVcpus"] for zone in it["zones"].values()) for it in report["balance"]]
    skew = sum(it["skew"] * size for it, size in zip(report["balance"], vcpus)) / sum(vcpus)
    cost = sum(node["usdPerHour"] for node in report["nodes"])
    return Result(seconds, usage.ru_maxrss / 1024, cost, skew, len(report["unschedulable"]))


def measure(binary: str, shape: Shape, pods: int, runs: int, folder: Path) -> Result:
    path = folder / f"{shape.__name__}-{pods}.yaml"
    with path.open("w") as file:
        file.writelines(f"---\n{manifest}" for manifest in shape(pods, random.Random(1)))
    results = [plan(binary, path) for _ in range(runs)]
    results[0].seconds = statistics.median(it.seconds for it in results)
    return results[0]


def main() -> None:
    shapes = {shape.__name__.replace("_", "-"): shape for shape in PODS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"any of {', '.join(shapes)}; all by default")
    parser.add_argument("--runs", type=int, default=5, help="the time is the median of so many")
    parser.add_argument("--divide", type=int, default=1, help="makes every input so many times smaller")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the inputs")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(shapes):
        parser.error(f"there is no shape {', '.join(unknown)}")
    print("shape            pods  seconds  x tenth    MiB     $/hour   skew  waiting")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.shapes or shapes:
            pods, folder = PODS[shapes[name]] // args.divide, args.keep or Path(scratch)
            tenth, full = (measure(args.binary, shapes[name], size, args.runs, folder) for size in (pods // 10, pods))
            print(
                f"{name:14} {pods:6} {full.seconds:8.2f} {full.seconds / tenth.seconds:8.1f} {full.mib:6.0f} "
                f"{full.usd_per_hour:10.2f} {full.mean_skew:6.3f} {full.waiting:8}",
                flush=True,
            )


if __name__ == "__main__":
    main()
