"""Does the cluster's planned work. Secrets and the user's Helm values join it only here, and reach no output."""

from __future__ import annotations

from ansible_collections.kubernetes.core.plugins.module_utils.args_common import AUTH_ARG_SPEC

from ..module_utils._findings import Refusal
from ..module_utils._nested import Json
from ..plugin_utils._action import PLAN, Action, ClusterAccess
from ..plugin_utils._plan import registry
from ..plugin_utils._plan.cluster import USER_VALUES


class ActionModule(Action):
    def act(self, args: Json) -> Json:
        """A problem is returned as a finding, so that the report is written all the same."""
        self._work: dict[str, Json] = self.task_vars[PLAN]["fleet"]["work"]
        self._cluster, self._variables = ClusterAccess(self), self.cluster_variables()[0]
        self._diff: list[Json] = []
        problems = []
        try:
            self._prepare()
            self._upgrade_releases()
            self._write_objects()
            self._permit()
        except Refusal as refusal:
            problems.append(refusal.finding)
        return {"changed": bool(self._diff), "diff": self._diff if self._task.diff else [], "problems": problems}

    def _all(self, field: str) -> list[Json]:
        return [each for part in self._work.values() for each in part.get(field, [])]

    def _show(self, title: str, before: Json, after: Json) -> None:
        self._diff.append({"before_header": title, "after_header": title, "before": before, "after": after})

    def _prepare(self) -> None:
        logins = {secret.name: secret for secret in self._variables.pull_secrets}
        metadata, secrets = self._all("metadata"), self._all("secrets")
        if (metadata or secrets) and not self._task.check_mode:
            put = [registry.secret_object(logins[each["name"]], each["namespace"]) for each in secrets]
            self._cluster.ask_api("_cluster_objects", {"metadata": metadata, "put": put})
        for each in metadata:
            self._show(f"{each['plural']}/{each['name']}", each["before"], each["after"])
        self._diff += [{"prepared": f"The Secret {each['namespace']}/{each['name']} is written."} for each in secrets]

    def _upgrade_releases(self) -> None:
        for role, part in self._work.items():
            if release := part.get("release"):
                if not self._task.check_mode:
                    self._cluster.ask_helm("upgrade", release=release, user_values=USER_VALUES[role](self._variables))
                self._show(
                    f"Helm release {release['namespace']}/{release['name']}", release["before"], release["after"]
                )

    def _write_objects(self) -> None:
        put, remove = self._all("put"), self._all("remove")
        if (put or remove) and not self._task.check_mode:
            self._cluster.ask_api("_cluster_objects", {"put": put, "remove": remove})
        for each in remove + put:
            title = f"{each['kind']} {each['metadata']['namespace']}/{each['metadata']['name']}"
            shown = {"spec": each["spec"]} if "spec" in each else each["metadata"]
            self._show(title, *((shown, {}) if each in remove else ({}, shown)))

    def _permit(self) -> None:
        for part in (each for each in self._work.values() if "host_devices" in each):
            if not self._task.check_mode:
                args = self.credentials(AUTH_ARG_SPEC) | part["host_devices"]
                result = self.module("gpuready.fleet.kubevirt_host_devices", args)
                if result.get("failed"):
                    raise Refusal("cluster_failed", "KubeVirt", str(result.get("msg")), "Mend that, then run again.")
            self._show(**part["host_devices_diff"])
