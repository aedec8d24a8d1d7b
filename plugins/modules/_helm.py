"""Module _helm."""

from __future__ import annotations

DOCUMENTATION = r"""
module: _helm
short_description: Private. Read, try out or upgrade Helm releases
description:
  - A problem is returned as a finding, not as a failure. This module may change in any release.
author: The gpuready.fleet maintainers
extends_documentation_fragment: kubernetes.core.helm_common_options
options:
  step: {description: What to do., type: str, required: true, choices: [read, images, try_out, upgrade]}
  arguments: {description: The step's arguments., type: dict, required: true}
  api: {description: The options of M(kubernetes.core.k8s) that reach the cluster., type: dict}
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.kubernetes.core.plugins.module_utils.args_common import AUTH_ARG_SPEC
from ansible_collections.kubernetes.core.plugins.module_utils.helm_args_common import HELM_AUTH_ARG_SPEC

from ..module_utils._cluster.helm import Helm
from ..module_utils._findings import Refusal


def main() -> None:
    options = {
        "step": {"type": "str", "required": True, "choices": ["read", "images", "try_out", "upgrade"]},
        "arguments": {"type": "dict", "required": True},
        # Apart, because Helm's options have defaults that would override the kubeconfig.
        "api": {"type": "dict", "options": AUTH_ARG_SPEC, "apply_defaults": True},
    }
    module = AnsibleModule({**HELM_AUTH_ARG_SPEC, **options}, supports_check_mode=True)
    try:
        module.exit_json(answer=getattr(Helm(module), module.params["step"])(**module.params["arguments"]))
    except Refusal as refusal:
        module.exit_json(refusal=refusal.finding)


if __name__ == "__main__":
    main()
