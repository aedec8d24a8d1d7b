"""A stand-in for AWX. It records what awx/configure.yml would send, and runs jobs as AWX does: with ansible-runner."""

import itertools
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.rig import toolchain

AWX = toolchain.CHECKOUT / "awx"
SETTINGS = {
    "awx_inventory": "fleet",
    "awx_project_url": "https://git.example.com/fleet.git",
    "awx_image": "registry.example.com/gpuready-ee",
    "awx_credentials": ["ssh", "site"],
    "awx_doctor_credentials": ["ssh", "doctor"],
}
RECORDER = """
import json, os
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open(os.environ["RECORDED"], "a") as recorded:
            print(json.dumps([self._task.action.rpartition(".")[2], self._task.args]), file=recorded)
        return {}
"""


def record_configuration(folder):
    """By module of awx.awx, the options of each call."""
    actions = folder / "ansible_collections/awx/awx/plugins/action"
    actions.mkdir(parents=True)
    for task in yaml.safe_load((AWX / "configure.yml").read_text())[0]["tasks"]:
        for key in (key for key in task if key.startswith("awx.awx.")):
            (actions / f"{key.removeprefix('awx.awx.')}.py").write_text(RECORDER)
    own = {"ANSIBLE_COLLECTIONS_PATH": str(folder), "RECORDED": str(folder / "recorded")}
    subprocess.run(
        ["ansible-playbook", AWX / "configure.yml", "-e", json.dumps(SETTINGS)],
        env=toolchain.environment(folder) | own, stdin=subprocess.DEVNULL, check=True,
    )  # fmt: skip
    calls = {}
    for module, options in map(json.loads, (folder / "recorded").read_text().splitlines()):
        calls.setdefault(module, []).append(options)
    return calls


def survey_defaults(template):
    return {each["variable"]: each["default"] for each in template["survey_spec"]["spec"] if each["default"]}


@dataclass
class Job:
    number: int
    ok: bool
    events: str
    artifacts: dict


class Awx:
    def __init__(self, configuration, fleet, inputs, token=None):
        """`inputs` are those of a credential of the shipped type, and `token` that of AWX's own for Kubernetes."""
        self._configuration, self._fleet, self._inputs, self._token = configuration, fleet, inputs, token
        self._numbers = itertools.count(1)

    def workflow(self):
        """Yields each step's name and jobs, which get the artifacts of those before. Going on is approving."""
        steps = {}
        for each in self._configuration["workflow_job_template_node"]:
            steps.setdefault(each["identifier"], {}).update(each)
        waiting = list(set(steps) - {name for step in steps.values() for name in step["success_nodes"]})
        answers, artifacts = survey_defaults(self._configuration["workflow_job_template"][0]), {}
        while waiting:
            (step,) = map(steps.get, waiting)
            jobs = [] if "approval_node" in step else self.launch(step["unified_job_template"], artifacts | answers)
            for job in jobs:
                artifacts |= job.artifacts
            yield step["identifier"], jobs
            waiting = step["success_nodes"] if all(job.ok for job in jobs) else []

    def launch(self, name, variables=None):
        (template,) = (each for each in self._configuration["job_template"] if each["name"] == name)
        hosts = sorted(self._fleet.hosts)
        count = min(template["job_slice_count"], len(hosts))
        variables = survey_defaults(template) | (variables or {})
        with ThreadPoolExecutor(count) as pool:
            slices = [(next(self._numbers), hosts[index::count]) for index in range(count)]
            return list(pool.map(lambda each: self._run(template, *each, variables), slices))

    def _run(self, template, number, hosts, variables):
        sent, work, received = (self._fleet.folder / f"job-{number}" / name for name in ("sent", "work", "received"))
        for folder in (sent / "env", sent / "inventory", work, received):
            folder.mkdir(parents=True)
        shutil.copytree(AWX, sent / "project/awx")
        group = {"hosts": {name: self._fleet.host_variables[name] for name in hosts}, "vars": self._fleet.variables}
        (sent / "inventory/hosts.yml").write_text(yaml.safe_dump({"gpu_nodes": group}))
        own = {"awx_job_id": number, "gpuready_report_dir": str(work / "reports")}
        (sent / "env/extravars").write_text(json.dumps(variables | own))
        (sent / "env/envvars").write_text(json.dumps(self._inject(sent / "env", work / "env")))
        (sent / "env/cmdline").write_text("--diff" if template["diff_mode"] else "")
        environment = self._fleet.environment | {"KUBECONFIG": str(work / "no-kubeconfig")}

        def runner(*arguments, stream=b""):
            return subprocess.run(
                ["ansible-runner", *arguments], input=stream, env=environment, stdout=subprocess.PIPE, check=False
            ).stdout

        request = runner("transmit", sent, "--playbook", template["playbook"], "--ident", str(number), "-vvv")
        runner(
            "process",
            received,
            "--ident",
            str(number),
            stream=runner("worker", "--private-data-dir", work, stream=request),
        )
        (results,) = (path.parent for path in received.rglob("job_events"))
        events = sorted(
            (json.loads(path.read_text()) for path in results.glob("job_events/*.json")),
            key=lambda each: each["counter"],
        )
        last = next((each["event_data"] for each in events if each["event"] == "playbook_on_stats"), {})
        ok = (results / "status").read_text() == "successful"
        return Job(number, ok, json.dumps(events), last.get("artifact_data", {}))

    def _inject(self, here, there):
        injectors, jinja = self._configuration["credential_type"][0]["injectors"], ImmutableSandboxedEnvironment()
        paths = SimpleNamespace()
        for key, text in injectors["file"].items():
            (here / key).write_text(jinja.from_string(text).render(self._inputs))
            setattr(paths, key.removeprefix("template."), str(there / key))
        names = self._inputs | {"tower": SimpleNamespace(filename=paths)}
        environment = {name: jinja.from_string(text).render(names) for name, text in injectors["env"].items()}
        if self._token:
            shutil.copy(self._fleet.plane.folder / "server.crt", here / "ca")
            environment |= {
                "K8S_AUTH_HOST": self._fleet.plane.server,
                "K8S_AUTH_API_KEY": self._token,
                "K8S_AUTH_VERIFY_SSL": "True",
                "K8S_AUTH_SSL_CA_CERT": str(there / "ca"),
            }
        return environment
