"""Docker's daemon.json."""

from __future__ import annotations

from ...module_utils._software.engines import option
from .._tables.software import NVIDIA_RUNTIME
from .config_file import ConfigError, ConfigFile
from .trees import Settings, at
from .wish import Wish

# dockerd refuses to start if a key is given by its flag too.
FLAGS = {
    "features": "--feature",
    "runtimes": "--add-runtime",
    "default-runtime": "--default-runtime",
    "cdi-spec-dirs": "--cdi-spec-dir",
}


def settings(wish: Wish, files: list[ConfigFile]) -> dict[str, Settings]:
    main = files[0]
    flags = {key: option(wish.engine["arguments"], flag) for key, flag in FLAGS.items()}
    wanted: list[tuple[tuple[str, ...], object, str]] = []
    setting = False if "cdi=false" in flags["features"] else at(main.data, ("features", "cdi"))
    is_on_by_flag = bool({"cdi", "cdi=true"} & set(flags["features"]))
    if wish.must_turn_cdi_on(setting) and not is_on_by_flag:
        wanted.append((("features", "cdi"), True, "cdi=true"))
    folders = main.data.get("cdi-spec-dirs") or flags["cdi-spec-dirs"] or wish.engine["users_spec_folders"]
    if wish.cdi and (missing := [each for each in wish.engine["hosts_spec_folders"] if each not in folders]):
        # The later folder wins, and that is to be the user's.
        wanted.append((("cdi-spec-dirs",), missing + folders, " --cdi-spec-dir ".join(missing)))
    known = at(main.data, ("runtimes", "nvidia")) or any(each.startswith("nvidia=") for each in flags["runtimes"])
    if wish.runtime != "none" and not known:
        wanted.append((("runtimes", "nvidia"), {"path": NVIDIA_RUNTIME}, f"nvidia={NVIDIA_RUNTIME}"))
    if wish.runtime == "default" and "nvidia" not in (main.data.get("default-runtime"), *flags["default-runtime"]):
        wanted.append((("default-runtime",), "nvidia", "nvidia"))
    if clashing := [(FLAGS[keys[0]], value) for keys, _, value in wanted if flags[keys[0]]]:
        message = f"dockerd is started with {clashing[0][0]}, and would not start with the same setting in {main.path}."
        given = " ".join(f"{flag} {value}" for flag, value in clashing)
        fix = f"In its unit, give {given}, or move the flag into the file."
        raise ConfigError("engine_flag_conflict", message, fix)
    return {main.path: {keys: value for keys, value, _ in wanted}}
