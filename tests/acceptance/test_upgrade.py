"""A fleet that release 0.2.1 has set up takes this version without a reinstall, a reboot or a Helm upgrade."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.integration.helpers import PASSTHROUGH, succeeded
from tests.rig import layouts, platforms, toolchain
from tests.rig.packages.systems import System, real_or_stand_in

RELEASE = "e6de2d1"
LOGIN = {"name": "login", "registry": "registry.example.com", "username": "user", "password": "not-a-real-one"}
pytestmark = pytest.mark.slow


@contextmanager
def with_the_release(fleet):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=toolchain.CHECKOUT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit {RELEASE}")
    collection = fleet.folder / "release/ansible_collections/gpuready/fleet"
    collection.mkdir(parents=True)
    subprocess.run(["tar", "--extract"], cwd=collection, input=archive.stdout, check=True)
    current = fleet.environment
    fleet.environment = current | {"ANSIBLE_COLLECTIONS_PATH": str(fleet.folder / "release")}
    yield
    fleet.environment = current


def revisions(fleet):
    return {each["name"]: each["revision"] for each in json.loads(fleet.helm("list", "--all-namespaces", "-ojson"))}


@pytest.mark.parametrize(
    ("variables", "for_pods"),
    [
        ({}, {"gpuready_mig_profile": "3g.40gb", "gpuready_time_slicing": 2}),
        ({"gpuready_allocation": "dra", "gpuready_claim_templates": ["one-gpu"], "gpuready_driver_owner": "host"}, {}),
    ],
    ids=["operator's driver", "host's driver and DRA"],
)
def test_only_the_boot_script_is_renewed(start, variables, for_pods):
    fleet = start()
    fleet.add_kubevirt()
    fleet.variables |= variables | {"gpuready_pull_secrets": [LOGIN]}
    pods = fleet.add_host("pods", layouts.TWO_A100, for_pods, platform=platforms.El9)
    vms = fleet.add_host("vms", layouts.TWO_T4, PASSTHROUGH)
    if "gpuready_driver_owner" in variables:
        software = real_or_stand_in(pods, fleet.variables, containerd="2.1.4")
        if isinstance(software, System):
            # On a host that is a kernel behind, the release's installation brings half of the newer one.
            software.update_kernel()
            fleet.reboot("pods")
    with with_the_release(fleet):
        succeeded(fleet.run("hosts"))
        fleet.reboot("pods", "vms")
        assert set(succeeded(fleet.run("site")).statuses.values()) == {"ok"}
    before = revisions(fleet), pods.commands(), len(vms.commands()), len(fleet.writes())

    assert succeeded(fleet.run("verify")).statuses == {"pods": "ok", "vms": "ok"}
    assert succeeded(fleet.run("site")).statuses == {"pods": "ok", "vms": "ok"}
    assert (revisions(fleet), pods.commands(), len(fleet.writes())) == (before[0], before[1], before[3])
    assert vms.commands()[before[2] :] == ["update-initramfs"]
    assert succeeded(fleet.run("site")).changed == 0

    succeeded(fleet.run("teardown", "-e", "gpuready_teardown_confirm=true"))
    assert (revisions(fleet), fleet.plane.items("/api/v1/namespaces/gpu-operator/secrets")) == ({}, [])
