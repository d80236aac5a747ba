#!/usr/bin/env python3
"""Times `spotlevel diagnose` against a real control plane on loopback that holds many nodes and pods.

Usage: benches/diagnose.py CRD_FOLDER [NODES [PODS]]. The folder holds Karpenter's CRDs. It needs a release build
(or $SPOTLEVEL), and the programs of tests/install-tools.sh on PATH. Run it on a quiet machine.
"""

import http.client
import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PORT = 26540
WRITERS = 8
REPLICAS = 40

Object = dict[str, Any]


def node(number: int) -> Object:
    zone = "a" if number % 10 == 0 else "b"
    labels = {
        "kubernetes.io/hostname": f"node-{number}",
        "kubernetes.io/arch": "arm64",
        "topology.kubernetes.io/zone": f"eu-south-1{zone}",
        "node.kubernetes.io/instance-type": "m6g.2xlarge",
        "karpenter.sh/capacity-type": "spot",
        "karpenter.sh/nodepool": f"standard-az-{zone}",
    }
    images = [{"names": [f"example.invalid/image-{n}@sha256:{n:064}"], "sizeBytes": 10**8} for n in range(30)]
    status = {"capacity": {"cpu": "8", "memory": "32Gi", "pods": "58"}, "images": images}
    return {"metadata": {"name": f"node-{number}", "labels": labels}, "status": status}


def pod(number: int, nodes: int) -> Object:
    app = f"app-{number // REPLICAS}"
    # The garbage collector leaves alone a pod whose owner is of a group that it does not know.
    owner = {"apiVersion": "example.com/v1", "kind": "ReplicaSet", "name": f"{app}-1", "uid": app, "controller": True}
    container = {
        "name": "app",
        "image": f"example.invalid/{app}",
        "env": [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(15)],
        "resources": {"requests": {"cpu": "300m", "memory": "512Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    labels = {"app": app, "pod-template-hash": "1"}
    return {
        "metadata": {"name": f"{app}-{number}", "labels": labels, "ownerReferences": [owner]},
        "spec": {
            "nodeName": f"node-{number % nodes}",
            "nodeSelector": {"kubernetes.io/arch": "arm64"},
            "containers": [container],
        },
    }


def create(folder: Path, path: str, objects: list[Object]) -> None:
    token = (folder / "admin.token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def write(share: list[Object]) -> None:
        trust = ssl.create_default_context(cafile=folder / "ca.crt")
        connection = http.client.HTTPSConnection("127.0.0.1", PORT, context=trust)
        for item in share:
            connection.request("POST", path, json.dumps(item).encode(), headers)
            reply = connection.getresponse()
            body = reply.read()
            if reply.status != 201:
                raise RuntimeError(body.decode())

    with ThreadPoolExecutor(WRITERS) as writers:
        list(writers.map(write, [objects[start::WRITERS] for start in range(WRITERS)]))


def measure(folder: Path, crds: str, nodes: int, pods: int) -> None:
    environment = {**os.environ, "KUBECONFIG": str(folder / "admin.kubeconfig"), "HOME": str(folder)}

    def run(*command: str) -> bytes:
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout

    run("kubectl", "create", "-f", crds)
    run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    run("kubectl", "create", "--validate=false", "-f", str(ROOT / "tests/inputs/two-zone-pools.yaml"))
    create(folder, "/api/v1/nodes", [node(number) for number in range(nodes)])
    create(folder, "/api/v1/namespaces/default/pods", [pod(number, nodes) for number in range(pods)])
    spotlevel = os.environ.get("SPOTLEVEL", str(ROOT / "target/release/spotlevel"))
    for _ in range(3):
        started = time.monotonic()
        diagnosis = json.loads(run(spotlevel, "diagnose", "-o", "json"))
        seconds = time.monotonic() - started
        seen = sum(zone["nodes"] for group in diagnosis["groups"] for zone in group["zones"])
        causes = [finding["cause"] for finding in diagnosis["findings"]]
        if seen != nodes or causes != ["pool-order"] or not diagnosis["exposed"]:
            raise RuntimeError(f"the diagnosis is wrong: {diagnosis}")
        print(f"{nodes} nodes and {pods} pods: {seconds:.1f} s", flush=True)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    nodes = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    pods = int(sys.argv[3]) if len(sys.argv) > 3 else 20 * nodes
    script = ROOT / "tests/control-plane.sh"
    with tempfile.TemporaryDirectory(prefix="spotlevel-bench-") as folder:
        subprocess.run([script, "start", folder, str(PORT)], check=True, stdout=subprocess.DEVNULL)
        try:
            measure(Path(folder), sys.argv[1], nodes, pods)
        finally:
            subprocess.run([script, "stop", folder], check=True)


if __name__ == "__main__":
    main()
