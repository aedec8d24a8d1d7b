"""Imports the Kubernetes client before Ansible forks. Otherwise each cluster task spends half a second on it."""

import kubernetes  # noqa: F401
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "preload"
    CALLBACK_NEEDS_ENABLED = True
