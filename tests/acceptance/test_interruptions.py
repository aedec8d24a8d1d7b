"""Runs that are killed, that meet a failing API server, or that meet each other."""

import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.integration.helpers import PASSTHROUGH, advertised, helm_values, labels, marks, refused, succeeded
from tests.rig import layouts
from tests.rig.fleet import fleet_with_cluster
from tests.rig.processes import wait_until
from tests.rig.proxy import proxied

pytestmark = pytest.mark.slow


def populate(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.add_host("vms", layouts.TWO_T4, PASSTHROUGH)
    fleet.add_kubevirt()


def end_state(fleet):
    fleet.controllers.settle()
    nodes = [(labels(fleet, name), marks(fleet, name, "annotations"), advertised(fleet, name)) for name in fleet.hosts]
    # The state file holds a boot's id and an image's time.
    files = {name: each for name, each in fleet.hosts["vms"].configuration().items() if not name.endswith("state.json")}
    leases = fleet.plane.items("/apis/coordination.k8s.io/v1/namespaces/gpu-operator/leases")
    return nodes, files, fleet.kubevirt(), helm_values(fleet, "gpu-operator"), leases


@pytest.fixture
def undisturbed(tmp_path):
    with fleet_with_cluster(tmp_path / "undisturbed") as fleet:
        populate(fleet)
        succeeded(fleet.run("site"))
        return end_state(fleet)


def kill_tree(pid):
    """Ansible's workers start sessions of their own."""
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        children = [
            int(each)
            for task in Path(f"/proc/{pid}/task").iterdir()
            for each in (task / "children").read_text().split()
        ]
        for child in children:
            kill_tree(child)
        os.kill(pid, signal.SIGKILL)


def test_site_is_killed_after_each_write(tmp_path, undisturbed):
    with fleet_with_cluster(tmp_path / "killed") as fleet:
        populate(fleet)
        host, killed_at, running = fleet.hosts["vms"], [], []

        def after(method, path):
            is_write = method != "GET" and "accessreviews" not in path and (method, "leases" in path) != ("PATCH", True)
            # Each attempt at a release has a record with a new name, so a kind's first write stands for all.
            step = method, path.rpartition(".v")[0] or path
            if is_write and step not in killed_at:
                killed_at.append(step)
                kill_tree(running[-1].pid)

        # A host's writes are its files and then the command that reads them: it stops there until it is killed.
        for command in ("update-initramfs", "update-grub"):
            script = host.read(f"usr/sbin/{command}")
            host.write(f"usr/sbin/{command}", "#!/bin/sh\ntouch reached; sleep 60\n", 0o755)
            with fleet.start("site") as process:
                wait_until((host.root / "reached").exists, command)
                kill_tree(process.pid)
            (host.root / "reached").unlink()
            host.write(f"usr/sbin/{command}", script, 0o755)

        with proxied(fleet, after=after):
            while not running or running[-1].returncode == -signal.SIGKILL:
                running.append(fleet.start("site"))
                output = running[-1].communicate()[0]
        assert running[-1].returncode == 0, output
        assert {
            "nodes",
            "namespaces",
            "customresourcedefinitions",
            "leases",
            "secrets",
            "clusterpolicies",
            "kubevirts",
        } <= {word for _, path in killed_at for word in path.split("/")}
        assert end_state(fleet) == undisturbed


def test_an_api_server_that_stumbles_and_then_goes(tmp_path, undisturbed):
    with fleet_with_cluster(tmp_path / "stumbling") as fleet:
        populate(fleet)
        failed, statuses, is_gone = {}, itertools.cycle((429, 500, 503)), []

        def gone_after_the_first_write(method, path):
            is_gone.extend([True] if method == "PATCH" and "/nodes/" in path else [])
            return 0 if is_gone else None

        def stumble(method, path):
            """Each request of ours fails once, and so does Helm's write of the ClusterPolicy."""
            is_ours = any(word in path for word in ("/nodes", "kubevirts", "leases", "customresourcedefinitions"))
            if (is_ours or (method != "GET" and "clusterpolicies" in path)) and (method, path) not in failed:
                failed[method, path] = 409 if method == "PATCH" and "clusterpolicies" not in path else next(statuses)
                return failed[method, path]
            return None

        with proxied(fleet, gone_after_the_first_write):
            assert refused(fleet.run("site")).codes("error") == [("cluster", "cluster_unreachable")]
        with proxied(fleet, stumble):
            succeeded(fleet.run("site"))
        assert (set(failed.values()), end_state(fleet)) == ({409, 429, 500, 503}, undisturbed)


def test_two_runs_at_once(tmp_path, undisturbed):
    with fleet_with_cluster(tmp_path / "twice") as fleet:
        populate(fleet)
        inventory = fleet.write_inventory()
        runs = [fleet.start("site", inventory=inventory) for _ in range(2)]
        outputs = [each.communicate()[0] for each in runs]
        assert [each.returncode for each in runs] == [0, 0], outputs
        assert end_state(fleet) == undisturbed
        assert succeeded(fleet.run("site")).changed == 0
