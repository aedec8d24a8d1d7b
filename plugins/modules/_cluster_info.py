"""Module _cluster_info."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_info
short_description: Private. Read what plans and checks need of a cluster
description:
  - A problem is returned as a finding, not as a failure. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: kubernetes.core.k8s_auth_options
options:
  sections: {description: What to read beside the Nodes., type: list, elements: str, default: []}
  kubelets: {description: Whether to ask the kubelets for their gates., type: bool, default: false}
  permissions:
    description: Instead of reading, ask whether these writes are allowed. Each has C(verb), C(group) and C(resource).
    type: list
    elements: dict
"""

from ..module_utils._cluster import snapshot
from ..module_utils._cluster.api import Api, cluster_module
from ..module_utils._findings import Refusal
from ..module_utils._nested import Json


def require(api: Api, permissions: list[Json]) -> None:
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    denied = [
        f"{each['verb']} {each['resource']}"
        for each in permissions
        if not api.create(path, {"spec": {"resourceAttributes": each}})["status"]["allowed"]
    ]
    if denied:
        message = f"This run needs permissions that the account lacks: {', '.join(denied)}."
        raise Refusal("cluster_forbidden", "cluster", message, "Use an account with those permissions.")


def main() -> None:
    module = cluster_module(
        {
            "sections": {"type": "list", "elements": "str", "default": []},
            "kubelets": {"type": "bool", "default": False},
            "permissions": {"type": "list", "elements": "dict"},
        }
    )
    params = module.params
    try:
        api = Api(params)
        if params["permissions"] is not None:
            require(api, params["permissions"])
            module.exit_json(answer=None)
        module.exit_json(answer=snapshot.read(api, params["sections"], params["kubelets"]))
    except Refusal as refusal:
        module.exit_json(refusal=refusal.finding)


if __name__ == "__main__":
    main()
