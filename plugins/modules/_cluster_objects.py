"""Module _cluster_objects."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_objects
short_description: Private. Write what a plan found to differ, or run test workloads
description:
  - A problem is returned as a finding, not as a failure. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: kubernetes.core.k8s_auth_options
options:
  metadata:
    description: Each has C(plural), C(name), C(create), and the metadata C(after). Null removes a key.
    type: list
    elements: dict
    default: []
  put: {description: Objects to create or replace., type: list, elements: dict, default: []}
  remove: {description: Objects to delete., type: list, elements: dict, default: []}
  workloads: {description: The C(resources) to run and remove again and their C(timeout)., type: dict}
"""

from ..module_utils._cluster import objects, workloads
from ..module_utils._cluster.api import Api, ApiError, cluster_module
from ..module_utils._findings import Refusal
from ..module_utils._nested import Json


def set_metadata(api: Api, change: Json) -> None:
    collection = f"/api/v1/{change['plural']}"
    if change["create"]:
        try:
            api.create(collection, {"metadata": {"name": change["name"], **change["after"]}})
        except ApiError as problem:
            # Several charts may be going into one new namespace.
            if problem.status != 409:
                raise
        else:
            return
    api.patch(f"{collection}/{change['name']}", {"metadata": change["after"]})


def main() -> None:
    lists = {name: {"type": "list", "elements": "dict", "default": []} for name in ("metadata", "put", "remove")}
    module = cluster_module(lists | {"workloads": {"type": "dict"}})
    params = module.params
    try:
        api = Api(params)
        for change in params["metadata"]:
            set_metadata(api, change)
        for resource in params["remove"]:
            objects.remove(api, resource)
        for resource in params["put"]:
            objects.put(api, resource)
        module.exit_json(answer=workloads.run(api, **params["workloads"]) if params["workloads"] else None)
    except Refusal as refusal:
        module.exit_json(refusal=refusal.finding)


if __name__ == "__main__":
    main()
