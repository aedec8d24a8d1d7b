"""What the action plugins share: reading variables, and reaching the cluster through modules."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, cast

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible_collections.kubernetes.core.plugins.module_utils.args_common import AUTH_ARG_SPEC
from ansible_collections.kubernetes.core.plugins.module_utils.helm_args_common import HELM_AUTH_ARG_SPEC

from ..module_utils._cluster.model import HelmInfo, Images, Snapshot
from ..module_utils._findings import Finding, Refusal
from ..module_utils._nested import Json
from ._inputs import variables
from ._inputs.coerce import plain
from ._inputs.variables import ClusterVariables, Unresolved

# The results of earlier tasks, as the roles register them. They are never cached between runs.
HOST = "__gpuready_host"
PLAN = "__gpuready_plan"


class Action(ActionBase):
    _supports_check_mode = True
    task_vars: Json

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        self.task_vars = task_vars or {}
        result: Json = super().run(tmp, task_vars)
        try:
            return result | self.act(self._task.args)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def act(self, args: Json) -> Json:
        raise NotImplementedError

    @cached_property
    def inputs(self) -> Json:
        values: Json = {}
        for name in filter(self.task_vars.__contains__, variables.NAMES):
            try:
                values[name] = plain(self._templar.template(self.task_vars[name]))
            except AnsibleError as problem:
                values[name] = Unresolved(str(problem).partition("\n")[0])
        return values

    def cluster_variables(self) -> tuple[ClusterVariables, list[Finding]]:
        return variables.read(ClusterVariables, self.inputs, "cluster")

    def registered_hosts(self, names: Iterable[str]) -> list[Json]:
        return [self.task_vars["hostvars"].raw_get(name)[HOST] for name in names]

    def module(self, name: str, args: Json) -> Json:
        # A module would write its arguments to the system log, and a connection would show its answer at -vvv.
        holders = (self._task, self._play_context, self._connection._play_context)
        settings = [holder.no_log for holder in holders]
        try:
            for holder in holders:
                holder.no_log = True
            return dict(self._execute_module(module_name=name, module_args=args, task_vars=self.task_vars))
        finally:
            for holder, setting in zip(holders, settings, strict=True):
                holder.no_log = setting

    def credentials(self, spec: Json) -> Json:
        """Those of the task's arguments that a module takes: they come from the user's module_defaults."""
        names = {name for option, details in spec.items() for name in (option, *details.get("aliases", ()))}
        return {name: value for name, value in self._task.args.items() if name in names}


class ClusterAccess:
    def __init__(self, action: Action) -> None:
        self._action = action
        self._images: dict[str, Images] = {}

    def snapshot(self, sections: list[str], *, kubelets: bool = False) -> Snapshot:
        return cast("Snapshot", self.ask_api("_cluster_info", {"sections": sections, "kubelets": kubelets}))

    def require(self, permissions: list[Json]) -> None:
        self.ask_api("_cluster_info", {"permissions": permissions})

    def helm(self, names: list[str], fixed_charts: list[str]) -> HelmInfo:
        return cast("HelmInfo", self.ask_helm("read", names=names, fixed_charts=fixed_charts))

    def images(self, source: Json) -> Images:
        if repr(source) not in self._images:
            self._images[repr(source)] = self.ask_helm("images", source=source)
        return self._images[repr(source)]

    def try_out(self, release: Json, user_values: Json) -> list[Finding]:
        return list(self.ask_helm("try_out", release=release, user_values=user_values))

    def kustomize(self, target: str) -> list[Json]:
        return list(self._ask("_kustomize_info", {"target": target}))

    def ask_api(self, module: str, args: Json) -> Any:
        return self._ask(module, self._action.credentials(AUTH_ARG_SPEC) | args)

    def ask_helm(self, step: str, **arguments: Any) -> Any:
        args = {"step": step, "arguments": arguments, "api": self._action.credentials(AUTH_ARG_SPEC)}
        return self._ask("_helm", self._action.credentials(HELM_AUTH_ARG_SPEC) | args)

    def _ask(self, module: str, args: Json) -> Any:
        result = self._action.module(f"gpuready.fleet.{module}", args)
        if result.get("failed"):
            fix = "Install the collection's requirements.txt on the controller, and check the cluster options."
            raise Refusal("cluster_unreachable", "controller", str(result.get("msg")), fix)
        if finding := result.get("refusal"):
            raise Refusal(finding["code"], finding["subject"], finding["message"], finding["fix"])
        return result["answer"]
