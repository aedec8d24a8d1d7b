import json
import re

from tests.rig import layouts
from tests.unit.helpers import stage

PASSTHROUGH = {"gpuready_workload": "passthrough"}
WORKLOAD = "nvidia.com/gpu.workload.config"
OPERANDS = "nvidia.com/gpu.deploy.operands"
T4 = {"pciVendorSelector": "10DE:1EB8", "resourceName": "nvidia.com/TU104GL_TESLA_T4", "externalResourceProvider": True}
OTHERS_MARKS = re.compile(
    r"""([\w.]+\.)?kubernetes\.io/
    | nvidia\.com/( gpu\.deploy\.[\w-]+=(?!false) | gpu\.(present|count)= | \w+\.(capable|config\.state)=
                 | cuda\. | gpu-driver-upgrade | gpu-operator\. )""",
    re.VERBOSE,
)


def add_bound_host(fleet, name, layout=layouts.TWO_T4):
    """It joins the cluster with its GPUs on vfio-pci."""
    host = fleet.add_host(name, layout, PASSTHROUGH, node=False)
    stage(host)
    host.boot()
    if fleet.plane:
        fleet.add_node(name)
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


def marks(fleet, name, part):
    """A Node's labels or annotations, without those that the kubelet, NFD, the operator and its pods keep there."""
    found = fleet.node(name)["metadata"].get(part, {})
    return {key: value for key, value in found.items() if not OTHERS_MARKS.match(f"{key}={value}")}


def labels(fleet, name):
    return marks(fleet, name, "labels")


def advertised(fleet, name):
    allocatable = fleet.node(name)["status"]["allocatable"]
    return {key: int(count) for key, count in allocatable.items() if "/" in key and count != "0"}


def rows(fleet):
    return fleet.kubevirt()["permittedHostDevices"]["pciHostDevices"]


def helm_values(fleet, release):
    return json.loads(fleet.helm("get", "values", release, "--namespace", release, "-ojson"))
