"""CRI-O and Podman, which have CDI on and read folders of drop-ins."""

from __future__ import annotations

from functools import reduce

from ...module_utils._nested import merged
from ...module_utils._software.engines import CRIO, DROP_INS
from .._tables.software import NVIDIA_RUNTIME
from .config_file import ConfigError, ConfigFile
from .trees import Settings, at
from .wish import Wish


def settings(wish: Wish, files: list[ConfigFile]) -> dict[str, Settings]:
    kind, data = wish.engine["kind"], reduce(merged, (file.data for file in files))
    table = ("crio", "runtime") if kind == CRIO else ("engine",)
    default = (*table, "default_runtime" if kind == CRIO else "runtime")
    wanted: Settings = {}
    if wish.runtime != "none" and not at(data, (*table, "runtimes", "nvidia")):
        # CRI-O's packages keep conmon off the PATH, so its place is taken from the default runtime.
        model = at(data, (*table, "runtimes", at(data, default) or "crun")) or {}
        monitor = {key: value for key, value in model.items() if key.startswith("monitor_")} if kind == CRIO else {}
        handler = {"runtime_path": NVIDIA_RUNTIME, "runtime_type": "oci", **monitor}
        wanted[*table, "runtimes", "nvidia"] = handler if kind == CRIO else [NVIDIA_RUNTIME]
    if wish.runtime == "default" and at(data, default) != "nvidia":
        wanted[default] = "nvidia"
        for file in files[1:]:
            if file.path > DROP_INS[kind] and at(file.data, default):
                message = f"{file.path} sets another default runtime, and is read after {DROP_INS[kind]}."
                raise ConfigError("engine_config_conflict", message, "Take that line out.")
    return {DROP_INS[kind]: wanted}
