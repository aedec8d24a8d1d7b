"""What is wanted of one container engine."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._software.engines import Engine
from .._tables.software import CDI_ON_BY_DEFAULT
from .._versions import Version
from .config_file import ConfigError


@dataclass(frozen=True)
class Wish:
    engine: Engine
    version: Version
    cdi: bool
    # none, available or default.
    runtime: str
    for_pods: bool
    # What its planner finds wrong and can go on with.
    doubts: list[ConfigError] = field(default_factory=list)

    def must_turn_cdi_on(self, setting: object) -> bool:
        return self.cdi and not (self.version >= CDI_ON_BY_DEFAULT[self.engine["kind"]] if setting is None else setting)
