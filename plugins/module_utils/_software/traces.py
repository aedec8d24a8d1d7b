"""Whether the collection has ever changed a host's software. It imports none of the readers of that software."""

from __future__ import annotations

from .._host.edits import FOLDER
from .._host.facts import Facts
from .._host.machine import OUR_FOLDER, Machine

# The subjects under which edited files are recorded.
CDI = "cdi"
DRIVER = "driver"
ENGINES = "engines"
LEDGERS = f"{OUR_FOLDER}/packages"


def was_changed(machine: Machine, facts: Facts) -> bool:
    subjects = {CDI, DRIVER, ENGINES}.intersection(machine.names(FOLDER))
    sections = facts["state"].keys() & {"driver", "toolkit", "masked"}
    return bool(subjects or sections or machine.names(LEDGERS) or facts["undone"].get("driver"))
