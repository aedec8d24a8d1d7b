"""Module _kernel_args."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _kernel_args
short_description: Private. Stage kernel arguments for the next boot
description:
  - Use the role C(gpuready.fleet.iommu), which checks the host first. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: gpuready.fleet.root
options:
  goal:
    description: The arguments for the C(iommu), the C(extra) ones, and the C(unwanted) settings. All empty for removal.
    type: dict
    required: true
"""

from ..module_utils._boot.goal import Goal
from ..module_utils._boot.kernel_args import Staging
from ..module_utils._host.module import on_host


def main() -> None:
    with on_host({"goal": {"type": "dict", "required": True}}, writes=True) as (module, machine):
        goal = Goal(**module.params["goal"])
        staging = Staging(machine, goal)
        diff = machine.diff(staging.files)
        if not module.check_mode:
            staging.apply()
        # The plan calls this module only for a host whose boot entry is out of date.
        summary = f"The boot entries get: {' '.join(goal.wanted) or 'their own arguments'}"
        module.exit_json(changed=True, diff=[*diff, {"prepared": summary}])


if __name__ == "__main__":
    main()
