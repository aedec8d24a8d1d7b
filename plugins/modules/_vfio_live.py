"""Module _vfio_live."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _vfio_live
short_description: Private. Move devices to or from VFIO without a reboot
description:
  - Use the role C(gpuready.fleet.vfio), which checks the devices first. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: gpuready.fleet.root
options:
  moves:
    description: Each has an C(address), an C(id), and a C(driver) that is null for the native one.
    type: list
    elements: dict
    required: true
  timeout: {description: Seconds for all moves together., type: int, required: true}
"""

from ..module_utils._host.module import on_host
from ..module_utils._host.rebind import rebind

OPTIONS = {
    "moves": {"type": "list", "elements": "dict", "required": True},
    "timeout": {"type": "int", "required": True},
}


def main() -> None:
    with on_host(OPTIONS, writes=True) as (module, machine):
        moves = module.params["moves"]
        if not module.check_mode:
            rebind(machine, moves, module.params["timeout"])
        lines = [f"{move['address']} moves to {move['driver'] or 'its native driver'}." for move in moves]
        module.exit_json(changed=True, diff=[{"prepared": "\n".join(lines)}])


if __name__ == "__main__":
    main()
