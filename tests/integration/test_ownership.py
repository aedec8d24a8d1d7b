"""Only what the collection has made is deleted or overwritten, on the real API server."""

import json

from tests.integration.helpers import labels, refused, succeeded
from tests.rig import layouts

RECORD = "gpuready.fleet/record"
TEMPLATES, SECRETS = "/apis/resource.k8s.io/v1/{}resourceclaimtemplates", "/api/v1/{}secrets"
LOGIN = {"name": "mirror", "registry": "mirror.example.com", "username": "robot", "password": "hunter2"}


def in_namespace(kind, namespace):
    return kind.format(f"namespaces/{namespace}/")


def names(fleet, kind):
    marked = (each["metadata"] for each in fleet.plane.items(kind.format("")))
    return sorted(f"{each['namespace']}/{each['name']}" for each in marked if RECORD in each.get("annotations", {}))


def copy(fleet, kind, namespace, name, new_name):
    found = fleet.plane.get(f"{in_namespace(kind, namespace)}/{name}")
    metadata = {"name": new_name, "annotations": found["metadata"]["annotations"]}
    fleet.plane.create(in_namespace(kind, "team"), found | {"metadata": metadata})


def as_the_first_release_wrote_it(fleet, kind, namespace, name):
    path = f"{in_namespace(kind, namespace)}/{name}"
    record = json.loads(fleet.plane.get(path)["metadata"]["annotations"][RECORD])
    del record["object"]
    fleet.plane.patch(path, {"metadata": {"annotations": {RECORD: json.dumps(record)}}})


def test_a_teams_copies_of_our_objects_outlast_teardown(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.plane.create("/api/v1/namespaces", {"metadata": {"name": "team"}})
    fleet.variables |= {
        "gpuready_allocation": "dra",
        "gpuready_claim_templates": "one",
        "gpuready_pull_secrets": [LOGIN],
        "gpuready_teardown_confirm": True,
    }
    succeeded(fleet.run("cluster"))
    for kind, namespace, name in ((TEMPLATES, "default", "one"), (SECRETS, "gpu-operator", "mirror")):
        copy(fleet, kind, namespace, name, "new-copy")
        as_the_first_release_wrote_it(fleet, kind, namespace, name)
        copy(fleet, kind, namespace, name, "old-copy")

    assert succeeded(fleet.run("cluster")).changed == 0
    left = succeeded(fleet.run("teardown")).report["left"]
    assert names(fleet, TEMPLATES) == names(fleet, SECRETS) == ["team/new-copy", "team/old-copy"]
    assert "The Secret team/old-copy: it may be somebody's copy of ours." in left


def test_a_release_is_not_told_to_make_somebody_elses_config_map(fleet):
    fleet.add_host("pods", layouts.TWO_L40S)
    fleet.plane.create("/api/v1/namespaces/default/configmaps", {"metadata": {"name": "theirs"}, "data": {"a": ""}})
    fleet.helm("install", "theirs", fleet.variables["gpuready_operator_chart"], "--set=devicePlugin.config.name=theirs")
    config = {"create": True, "data": {"a": "version: v1"}}
    fleet.variables |= {
        "gpuready_take_over": True,
        "gpuready_time_slicing": 4,
        "gpuready_operator_values": {"devicePlugin": {"config": config}},
    }
    assert refused(fleet.run("cluster")).codes("error") == [("GPU Operator", "object_foreign")]
    assert (labels(fleet, "pods"), fleet.writes()) == ({}, [])

    config["name"] = "sharing"
    assert "8/8 nvidia.com/gpu" in succeeded(fleet.run("cluster")).output
