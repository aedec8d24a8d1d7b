"""The CPU seconds in which an input at its stated limit is planned."""

import time

from plugins.module_utils._host.machine import MAX_FILE_BYTES
from tests.benchmarks.measure import Figure
from tests.rig import layouts
from tests.rig.recorded_host import RecordedHost
from tests.rig.software import Software
from tests.unit.answers import Answers, fleet
from tests.unit.helpers import IOMMU_ON, codes, plan

MOST_SECONDS = 5


def timed(work, make_plan):
    started = time.process_time()
    planned = make_plan()
    seconds = time.process_time() - started
    assert planned["work"], codes(planned.get("findings") or planned["cluster_findings"])
    return Figure(f"Planning {work}: CPU seconds", seconds, MOST_SECONDS)


def limits(folder):
    host = RecordedHost(folder / "plain", layouts.TWO_T4, args=IOMMU_ON)
    rows = [{"pciVendorSelector": f"8086:{each:04X}", "resourceName": f"intel.com/c{each}"} for each in range(4900)]
    settings = {"permittedHostDevices": {"pciHostDevices": rows}}
    yield timed("4,900 rows and the defaults", lambda: fleet(host, Answers(), kubevirt=settings))

    claims = {"allocation": "dra", "claim_templates": [f"claim-{each}" for each in range(500)]}
    yield timed("500 claim templates", lambda: fleet(host, Answers(), workload="container", **claims))

    Software(host, containerd="2.1.4").install_driver()
    host.boot()
    table = '[plugins."io.containerd.grpc.v1.cri".registry.mirrors."r{}.example.com"]\nendpoint = ["https://m.example.com"]\n'
    tables = (MAX_FILE_BYTES - 10_000) // len(table.format(10_000))
    host.write("etc/containerd/config.toml", "version = 2\n" + "".join(map(table.format, range(tables))))
    yield timed("a config.toml of 4 MiB", lambda: plan(host, "container_toolkit", workload="container"))

    addresses = [f"{each >> 8:04x}:{each & 255:02x}:00.0" for each in range(256, 256 + 16_384)]
    ids = ["10de:1eb8 030200 nouveau"] * 1000 + ["8086:1889 020000 iavf"] * 15_384
    layout = "\n".join(
        f"{address} {kind} {group}" for group, (address, kind) in enumerate(zip(addresses, ids, strict=True))
    )
    crowded = RecordedHost(folder / "crowded", layout, args=IOMMU_ON)
    yield timed("16,384 functions and 1,000 devices", lambda: plan(crowded, "hosts", devices=addresses[:1000]))
