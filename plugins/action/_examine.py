"""Reads one host for survey or doctor. Where no variable says what it is for, the host and its Node do."""

from __future__ import annotations

from ..module_utils._host.facts import Facts
from ..module_utils._nested import Json
from ..plugin_utils import _survey
from ..plugin_utils._doctor import intent
from ..plugin_utils._doctor.faults import fault
from ..plugin_utils._doctor.host import examine
from ..plugin_utils._host_action import HostAction
from ..plugin_utils._inputs.coerce import plain


class ActionModule(HostAction):
    def act(self, args: Json) -> Json:
        self._cluster = self.task_vars["__gpuready_observed"].get("cluster")
        plan = self.plan(args["scope"])
        outcome = self.outcome(args["scope"], plan, [], read_again=False)
        if self.reading is None:
            return outcome | {"faults": [fault(each, "") for each in plan["findings"]]}
        if args["scope"] == "doctor":
            return outcome | {
                "faults": examine(plan, self.reading, self.host_variables()[0], self.cluster_variables()[0])
            }
        present = filter(self.task_vars.__contains__, _survey.CONNECTION)
        connection = {name: plain(self._templar.template(self.task_vars[name])) for name in present}
        if connection.get("ansible_host") == self.name:
            del connection["ansible_host"]
        entry = _survey.host_entry(self.inputs, connection)
        return outcome | {"survey": _survey.survey_host(self.name, self.reading, self.inputs), "entry": entry}

    def infer(self, facts: Facts, names: list[str]) -> None:
        given = {name: value for name, value in self.inputs.items() if value not in (None, "")}
        self.inputs |= intent.of_host(facts, names, self._cluster, given) | given
