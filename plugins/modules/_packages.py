"""Module _packages."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _packages
short_description: Private. Install or remove the driver's or the toolkit's packages
description:
  - Takes what a plan has worked out. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: gpuready.fleet.root
options:
  name: {description: The set of packages., type: str, choices: [driver, toolkit], required: true}
  request: {description: "What to install. Without it, what we did to the set is taken back.", type: dict}
  headers: {description: Packages to install ahead of all others., type: list, elements: str, default: []}
"""

from ..module_utils._host.module import on_host
from ..module_utils._software.packages import PackageSet


def main() -> None:
    options = {
        "name": {"type": "str", "choices": ["driver", "toolkit"], "required": True},
        "request": {"type": "dict"},
        "headers": {"type": "list", "elements": "str", "default": []},
    }
    with on_host(options, writes=True) as (module, machine):
        name, request, headers = (module.params[key] for key in options)
        packages = PackageSet(machine, name)
        if request:
            names = [f"{each} {version}".strip() for each, version in request["packages"].items()]
            summary = f"From {request['repository']['url']}: {', '.join(headers + names + request['matching'])}"
            if not module.check_mode:
                packages.install(request, headers)
        else:
            summary = packages.describe_removal()
            if not module.check_mode:
                packages.remove()
        module.exit_json(changed=True, diff=[{"prepared": summary}])


if __name__ == "__main__":
    main()
