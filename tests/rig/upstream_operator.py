"""NVIDIA's real GPU Operator, where the environment names a checkout of it and its controller program."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.rig.stand_ins.cluster.played_pod import READY

CHECKOUT_VARIABLE, PROGRAM_VARIABLE = "GPUREADY_UPSTREAM_OPERATOR", "GPUREADY_UPSTREAM_OPERATOR_CONTROLLER"
# The program reads its manifests from a fixed folder, which it gets in a mount namespace of its own.
LAUNCH = """
set -e
mount -t tmpfs tmpfs /opt
cp -r assets /opt/gpu-operator
cp -r manifests /opt/gpu-operator/manifests
exec "$0" --metrics-bind-address=0 --health-probe-bind-address=0
"""


@dataclass
class UpstreamOperator:
    checkout: Path
    program: Path

    @classmethod
    def from_environment(cls):
        """None where neither variable is set."""
        paths = [os.environ.get(name) for name in (CHECKOUT_VARIABLE, PROGRAM_VARIABLE)]
        if not any(paths):
            return None
        if not all(path and Path(path).exists() for path in paths):
            raise ValueError(f"{CHECKOUT_VARIABLE} must name a checkout, and {PROGRAM_VARIABLE} its controller")
        return cls(*(Path(path).resolve() for path in paths))

    def copy_chart(self, folder):
        """A checkout's chart has a placeholder for a version, even at a release's tag."""
        chart = shutil.copytree(self.checkout / "deployments/gpu-operator", folder / "gpu-operator")
        version = re.search(r"^VERSION \?= (\S+)", (self.checkout / "versions.mk").read_text(), re.MULTILINE)[1]
        description = yaml.safe_load((chart / "Chart.yaml").read_text())
        (chart / "Chart.yaml").write_text(yaml.safe_dump(description | {"version": version, "appVersion": version}))
        return chart

    def play(self, pod):
        """Runs the controller for as long as its pod lasts, with the pod's account and environment."""
        plane = pod.view.plane
        environment = pod.environment | {
            "OPERATOR_NAMESPACE": pod.namespace,
            "KUBECONFIG": str(write_kubeconfig(plane, pod)),
            "PATH": os.environ["PATH"],
        }
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", LAUNCH, self.program]
        log = plane.folder / "gpu-operator.log"
        with log.open("a") as output:
            process = subprocess.Popen(command, cwd=self.checkout, env=environment, stdout=output, stderr=output)
        pod.on_end += [process.kill, process.wait]
        while process.poll() is None:
            yield READY
        raise RuntimeError(f"the operator's controller ended:\n{log.read_text()[-2000:]}")


def write_kubeconfig(plane, pod):
    account = f"/api/v1/namespaces/{pod.namespace}/serviceaccounts/{pod.spec['serviceAccountName']}"
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = plane.create(f"{account}/token", {"spec": {}})["status"]["token"]
    path = plane.folder / "gpu-operator.kubeconfig"
    path.touch(mode=0o600)
    path.write_text(json.dumps(config))
    return path
