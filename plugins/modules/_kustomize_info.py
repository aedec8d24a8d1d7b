"""Module _kustomize_info."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _kustomize_info
short_description: Private. Build a kustomization
description:
  - A problem is returned as a finding, not as a failure. This module may change in any release.
author: The gpuready.fleet maintainers
options:
  target: {description: A folder or a git URL., type: str, required: true}
"""

import yaml
from ansible.module_utils.basic import AnsibleModule

from ..module_utils._findings import error


def main() -> None:
    module = AnsibleModule({"target": {"type": "str", "required": True}}, supports_check_mode=True)
    target, kustomize, kubectl = module.params["target"], *map(module.get_bin_path, ("kustomize", "kubectl"))
    if not (kustomize or kubectl):
        message = "There is neither kustomize nor kubectl on the controller's PATH."
        module.exit_json(refusal=error("kustomize_missing", "controller", message, "Install one of them."))
    command = [kustomize, "build"] if kustomize else [kubectl, "kustomize"]
    status, output, problem = module.run_command(
        [*command, target], environ_update={"GIT_TERMINAL_PROMPT": "0"}, expand_user_and_vars=False
    )
    if status:
        fix = "Check gpuready_intel_source and gpuready_intel_version. A URL needs git on the controller."
        module.exit_json(refusal=error("kustomize_failed", target, " ".join(problem.split()), fix))
    module.exit_json(answer=list(yaml.safe_load_all(output)))


if __name__ == "__main__":
    main()
