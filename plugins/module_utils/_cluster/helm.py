"""Runs Helm with kubernetes.core's credentials.

kubernetes.core's own module would not upgrade a release whose values are unchanged, and leaves CRDs as they are.
"""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible_collections.kubernetes.core.plugins.module_utils.helm import AnsibleHelmModule

from .._findings import Finding, Refusal, error
from .._nested import Json
from . import manifests, objects, values
from .api import Api
from .chart_files import read_chart
from .model import HELM_TIMEOUT_SECONDS, HelmInfo, Images, Release

CHART_FIX = "Check the chart's location, version and values."
# Helm 3 and 4 list different states by default, and stop at 256 releases.
EVERY_RELEASE = ("--all-namespaces", "--deployed", "--failed", "--pending", "--uninstalling", "--max=0")


class Helm:
    def __init__(self, module: Any) -> None:
        self._module = AnsibleHelmModule(module=module)
        self._binary = module.params["binary_path"] or module.get_bin_path("helm")
        if not self._binary:
            raise Refusal("helm_missing", "controller", "There is no helm on the controller's PATH.", "Install Helm.")

    @cached_property
    def _api(self) -> Api:
        return Api(self._module.params["api"])

    @cached_property
    def _version(self) -> str:
        return self._run("version", "--template={{.Version}}").strip()

    def read(self, names: list[str], fixed_charts: list[str]) -> HelmInfo:
        """`names` are those of charts, and of the releases that are named after them."""
        listed = json.loads(self._run("list", *EVERY_RELEASE, "-ojson"))
        return {
            "version": self._version,
            "releases": [
                self._release(each)
                for each in listed
                if each["name"] in names or re.sub(r"-v?\d+\.\d.*", "", each["chart"]) in names
            ],
            "chart_versions": {chart: self._chart_version(chart) for chart in fixed_charts},
        }

    def images(self, source: Json) -> Images:
        return read_chart(self._fetch(source)).images()

    def try_out(self, release: Json, user_values: Json) -> list[Finding]:
        """Lets the chart and its CRDs judge the values, as an install would."""
        folder = self._fetch(release["source"])
        findings = list(read_chart(folder).unknown_keys(user_values, release["variable"], release["title"]))
        manifest = self._render(release, folder, self._values(release, user_values))
        fix = f"Correct {release['variable']}."
        return findings + [
            error("chart_refused", release["title"], f"{problem}.", fix)
            for problem in manifests.schema_problems(manifest)
        ]

    def upgrade(self, release: Json, user_values: Json) -> None:
        name, namespace, api = release["name"], release["namespace"], self._api
        folder, wanted = self._fetch(release["source"]), self._values(release, user_values)
        crds = self._render(release, folder, wanted).crds
        objects.put_crds(
            api, [crd for crd in crds if not (crd["spec"]["group"] in release["borrows"] and api.find(crd))]
        )
        if revision := release["abandoned_revision"]:
            # Its record is all that blocks the next one, which adopts whatever it has made.
            api.delete(f"/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.{name}.v{revision}")
        self._run(
            *("upgrade", "--install", name, str(folder), f"--namespace={namespace}", "--values=-", "--skip-crds"),
            # The API server publishes a new CRD's schema some seconds after it has begun to use it.
            *("--disable-openapi-validation", f"--timeout={HELM_TIMEOUT_SECONDS}s"),
            *([] if self._version.startswith("v3.") else ["--server-side=true", "--force-conflicts"]),
            data=json.dumps(wanted),
            fix="Mend the cause, then run again.",
        )
        # Helm 3 patches a custom resource only where the chart has changed.
        for resource, fields in manifests.drift(api, self._resources(self._status(release))):
            if fields:
                api.patch(f"{api.collection_of(resource)}/{resource['metadata']['name']}", manifests.settings(resource))

    def _values(self, release: Json, user_values: Json) -> Json:
        earlier = self._status(release).get("config", {}) if release["inherited"] else {}
        return values.layered(values.only(earlier, release["inherited"]), release["derived"], user_values)

    def _fetch(self, source: Json) -> Path:
        if Path(source["chart"]).is_absolute() and Path(source["chart"]).is_dir():
            return Path(source["chart"])
        folder = Path(tempfile.mkdtemp(dir=self._module.tmpdir))
        if source["chart"].startswith("/"):
            shutil.unpack_archive(source["chart"], folder, "gztar", filter="data")
        else:
            self._run(
                *("pull", source["chart"], "--untar", f"--untardir={folder}"),
                *(f"--{option}={source[option]}" for option in ("version", "repo") if source[option]),
                *(["--plain-http"] if source["plain_http"] else []),
                chart=source["chart"],
            )
        return next(folder.glob("*/Chart.yaml")).parent

    def _render(self, release: Json, folder: Path, wanted: Json) -> manifests.Manifest:
        text = self._run(
            *("template", release["name"], str(folder), f"--namespace={release['namespace']}", "--values=-"),
            *(f"--kube-version={release['kubernetes']}", f"--api-versions={','.join(release['api_versions'])}"),
            "--include-crds",
            data=json.dumps(wanted),
            chart=release["source"]["chart"],
        )
        return manifests.parse(text, release["namespace"])

    def _status(self, release: Json) -> Json:
        return dict(json.loads(self._run("status", release["name"], f"--namespace={release['namespace']}", "-ojson")))

    def _resources(self, status: Json) -> list[Json]:
        return manifests.parse(status.get("manifest", ""), status["namespace"]).resources

    def _release(self, listed: Json) -> Release:
        status = self._status(listed)
        drift = manifests.drift(self._api, self._resources(status) if listed["status"] == "deployed" else [])
        return {
            "name": listed["name"],
            "namespace": listed["namespace"],
            "chart": listed["chart"],
            "status": listed["status"],
            "revision": status["version"],
            "age_seconds": (
                datetime.now(UTC) - datetime.fromisoformat(status["info"]["last_deployed"])
            ).total_seconds(),
            "values": status.get("config") or {},
            "drift": [
                f"{objects.title(resource)} was " + (f"edited at {', '.join(fields)}" if fields else "deleted")
                for resource, fields in drift
            ],
        }

    def _chart_version(self, chart: str) -> str:
        found = re.search(r"^version: \"?([^\s\"]+)", self._run("show", "chart", chart, chart=chart), re.MULTILINE)
        return found[1] if found else ""

    def _run(
        self,
        *arguments: str,
        data: str | None = None,
        chart: str | None = None,
        fix: str = "Helm must be able to list Secrets in every namespace.",
    ) -> str:
        status, output, problem = self._module.run_helm_command(
            [self._binary, *arguments], fails_on_error=False, data=data
        )
        if status:
            message = f"helm {arguments[0]} failed: {' '.join(problem.split())}"
            if chart:
                raise Refusal("chart_refused", f"chart {chart}", message, CHART_FIX)
            raise Refusal("cluster_failed", "cluster", message, fix)
        return str(output)
