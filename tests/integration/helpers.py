import json

from tests.rig import layouts
from tests.unit.helpers import stage

PASSTHROUGH = {"gpuready_workload": "passthrough"}
WORKLOAD = "nvidia.com/gpu.workload.config"
OPERANDS = "nvidia.com/gpu.deploy.operands"
T4 = {"pciVendorSelector": "10DE:1EB8", "resourceName": "nvidia.com/TU104GL_TESLA_T4", "externalResourceProvider": True}


def add_bound_host(fleet, name, layout=layouts.TWO_T4):
    host = fleet.add_host(name, layout, PASSTHROUGH)
    stage(host)
    with fleet.controllers.lock:
        host.boot()
    return host


def succeeded(run):
    assert run.status == 0, run.output
    return run


def refused(run):
    assert run.status == 2, run.output
    assert "Traceback" not in run.output
    return run


def play(*tasks, **keywords):
    return [{"hosts": "gpu_nodes", "gather_facts": False, "tasks": list(tasks)} | keywords]


def labels(fleet, name):
    return fleet.node(name)["metadata"].get("labels", {})


def rows(fleet):
    return fleet.kubevirt()["permittedHostDevices"]["pciHostDevices"]


def helm_values(fleet, release):
    return json.loads(fleet.helm("get", "values", release, "--namespace", release, "-ojson"))
