"""Module _node_drain."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_drain
short_description: Private. Drain a Node, or give it its earlier cordon state back
description:
  - A problem is returned as C(problem), not as a failure. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: kubernetes.core.k8s_auth_options
options:
  node: {description: The Node., type: str, required: true}
  state: {description: What to do., type: str, choices: [drained, restored], required: true}
  timeout: {description: Seconds to wait for the pods to go or the Node to be Ready., type: int, required: true}
  force: {description: Whether to evict pods that nothing would recreate., type: bool, default: false}
  hold: {description: Whether to keep the GPU Operator off the drained Node., type: bool, default: false}
  boot_id: {description: The boot during which the Node must be Ready., type: str}
"""

import time

from ..module_utils._cluster import drain
from ..module_utils._cluster.api import Api, ApiError, cluster_module
from ..module_utils._findings import Refusal
from ..module_utils._nested import Json


def connect(params: Json) -> Api:
    """After a reboot, the API server may be among what is still starting."""
    deadline = time.monotonic() + (params["timeout"] if params["state"] == "restored" else 0)
    while True:
        try:
            return Api(params)
        except ApiError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(drain.PAUSE_SECONDS)


def main() -> None:
    module = cluster_module(
        {
            "node": {"type": "str", "required": True},
            "state": {"type": "str", "choices": ["drained", "restored"], "required": True},
            "timeout": {"type": "int", "required": True},
            "force": {"type": "bool", "default": False},
            "hold": {"type": "bool", "default": False},
            "boot_id": {"type": "str"},
        }
    )
    params = module.params
    try:
        if module.check_mode:
            pass
        elif params["state"] == "drained":
            api = connect(params)
            drain.drain(api, params["node"], params["timeout"], force=params["force"])
            if params["hold"]:
                drain.hold(api, params["node"])
        else:
            drain.restore(connect(params), params["node"], params["timeout"], params["boot_id"])
    except Refusal as refusal:
        module.exit_json(problem=refusal.finding)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
