"""Stand-ins for a recorded host's package manager, systemctl, NVIDIA's tools and engines.

They run as a program, or within a test's process through `answer`.
"""

import fnmatch
import json
import os
import re
import sys
from pathlib import Path

DRIVERS, TOOLKITS = ["570.86.15", "580.95.05", "590.44.01", "595.45.04"], ["1.17.8", "1.20.0", "1.20.1"]
HEADS = ("nvidia-open", "cuda-drivers")
# From NVIDIA's repository, and at the driver's version.
DRIVER_PARTS = (*HEADS, "libcuda1", "libnvidia-nscq", "nvidia-fabricmanager", "nvidia-fabric-manager", "nvidia-imex")
NEEDS = {
    **{head: ["libcuda1", "dkms"] for head in HEADS},
    "nvidia-cuda-toolkit": ["libcuda1"],
    "zfs-dkms": ["dkms"],
}
LIBRARY, FABRIC = "usr/lib64/libnvidia-ml.so.1", "usr/share/nvidia/nvswitch/fabricmanager.cfg"
# What each unit reads when it starts.
SETTINGS = {
    "docker.service": "etc/docker/daemon.json",
    "containerd.service": "etc/containerd/config.toml",
    "nvidia-fabricmanager.service": FABRIC,
}


class Failure(Exception):
    pass


class Command:
    def __init__(self, root, name, arguments, variables):
        self.root, self.name, self.arguments, self.variables = root, name, arguments, variables
        self.words = [each for each in arguments if not each.startswith("-")]
        self.state = json.loads(self.read("run.json"))
        self.packages = self.state["packages"]
        self.lines = []

    def read(self, name):
        path = self.root / name
        return path.read_text(errors="replace") if path.exists() else None

    def put(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def log(self, *words):
        with (self.root / "commands.log").open("a") as stream:
            print(":".join(words), file=stream)

    def nodes(self):
        return sorted(path.name for path in self.root.glob("dev/nvidia[0-9]*"))


class PackageCommand(Command):
    def resolve(self, specs):
        """The versions that installing these would bring, and the names that were asked for."""
        versions, asked = {}, []
        for spec in specs:
            name, wanted = re.fullmatch(r"(.*?)(?:[-=](\d+\.[\d.*]+.*))?", spec).groups()
            if name.startswith(("kernel-devel", "linux-headers", "dnf-command")):
                continue
            asked.append(name)
            versions[name] = self.offer(name, wanted)
            for needed in NEEDS.get(name, ()):
                if name in HEADS and needed in DRIVER_PARTS:
                    versions[needed] = versions[name]
                elif needed not in self.packages:
                    versions[needed] = self.offer(needed, None)
        changing = {name: version for name, version in versions.items() if self.packages.get(name) != version}
        if held := set(changing) & set(self.state["held"]):
            raise Failure(f"Unable to find a match: {held}")
        return changing, asked

    def offer(self, name, wanted):
        if "container" not in name and re.sub(r"-\d+$", "", name) not in DRIVER_PARTS:
            return f"{wanted or '1.0'}-1"
        if not [*self.root.glob("etc/*/**/gpuready*.repo"), *self.root.glob("etc/apt/*/gpuready*.list")]:
            raise Failure(f"No match for argument: {name}")
        offered = fnmatch.filter(TOOLKITS if "container" in name else DRIVERS, (wanted or "*").partition("-")[0])
        if not offered:
            raise Failure(f"Unable to find a match: {name}-{wanted}")
        return f"{offered[-1]}-1"

    def install(self, specs):
        for spec in specs:
            if headers := re.match(r"(?:kernel-devel|linux-headers)-(\d.*)", spec):
                self.put(f"lib/modules/{headers[1]}/build/Makefile", "")
        changing, asked = self.resolve(specs)
        came_along = changing.keys() - self.packages.keys()
        self.state["automatic"] = sorted({*self.state["automatic"], *came_along} - set(asked))
        self.packages |= changing
        for name, version in changing.items():
            if name in HEADS:
                self.add_driver(version.partition("-")[0])
            elif "fabric" in name:
                self.put(FABRIC, "# Kept.\nLOG_LEVEL=4\nFABRIC_MODE=0\n")
                self.state["units"].setdefault("nvidia-fabricmanager.service", ["disabled", "inactive"])

    def erase(self, names):
        for name in self.packages.keys() - set(names):
            if needed := set(NEEDS.get(name, ())) & set(names):
                raise Failure(f"Failed dependencies: {needed} is needed by {name}")
        for name in self.packages.keys() & set(names):
            del self.packages[name]
            if name in HEADS:
                self.remove_driver()
        self.state["automatic"] = [name for name in self.state["automatic"] if name in self.packages]

    def add_driver(self, version):
        self.remove_driver()
        self.put(f"usr/lib64/libnvidia-ml.so.{version}", "")
        (self.root / LIBRARY).symlink_to(f"libnvidia-ml.so.{version}")
        for modules in self.root.glob("lib/modules/*/modules.dep"):
            modules.write_text(modules.read_text() + "extra/nvidia.ko:\n")

    def remove_driver(self):
        for path in self.root.glob("usr/lib64/libnvidia-ml*"):
            path.unlink()
        for modules in self.root.glob("lib/modules/*/modules.dep"):
            modules.write_text(modules.read_text().replace("extra/nvidia.ko:\n", ""))

    def hold(self, names, *, held):
        self.state["held"] = sorted({*self.state["held"], *names} if held else set(self.state["held"]) - set(names))
        if self.name == "zypper":
            self.put("etc/zypp/locks", "".join(f"solvable_name: {name}\n" for name in self.state["held"]))
        elif self.name == "dnf":
            self.put("etc/dnf/plugins/versionlock.list", "".join(f"{name}-0:1-1.*\n" for name in self.state["held"]))

    def chosen(self):
        return [name for name in self.packages if name not in self.state["automatic"]]

    def dnf(self):
        verb, *names = self.words
        if verb == "repoquery":
            self.lines += [f"{name} x86_64" for name in self.chosen()]
        elif "--assumeno" in self.arguments:
            self.lines += ["Installing:", *(f" {name} x86_64 {new}" for name, new in self.resolve(names)[0].items())]
            raise Failure("Operation aborted.")
        else:
            self.log(self.name, *self.words)
            if verb == "install":
                self.install(names)
            elif verb == "versionlock":
                self.hold(names[1:], held=names[0] == "add")

    def zypper(self):
        self.log(self.name, *self.words)
        verb, *names = self.words
        if verb == "install":
            self.install(names)
        elif verb.endswith("lock"):
            self.hold(names, held=verb == "addlock")

    def rpm(self):
        if "--erase" in self.arguments:
            self.erase([word.removesuffix(".x86_64") for word in self.words])
            return
        form = next(each for each in self.arguments if each.startswith("--queryformat=")).partition("=")[2]
        for name in self.words or self.packages:
            version, _, release = self.packages[name].partition("-")
            tags = {"NAME": [name], "ARCH": ["x86_64"], "VERSION": [version], "RELEASE": [release]}
            tags |= {"PROVIDENAME": [name], "REQUIRENAME": NEEDS.get(name, [])}
            self.lines += rpm_format(form, tags).splitlines()

    def apt_get(self):
        verb, *names = self.words
        if "--simulate" in self.arguments:
            self.lines += [f"Inst {name} ({new} stand-in [amd64])" for name, new in self.resolve(names)[0].items()]
        else:
            self.log(self.name, *self.words)
            self.install(names if verb == "install" else [])

    def apt_mark(self):
        verb, *names = self.words
        if verb == "showmanual":
            self.lines += self.chosen()
        else:
            self.hold(names, held=verb == "hold")

    def dpkg(self):
        if "--purge" in self.arguments:
            self.erase([word.partition(":")[0] for word in self.words])

    def dpkg_query(self):
        form = self.arguments[-1].partition("=")[2]
        for name, version in ({"dpkg": "1.22.21"} | self.packages).items():
            fields = {"Package": name, "Architecture": "amd64", "Version": version}
            fields |= {"db:Status-Abbrev": "hi " if name in self.state["held"] else "ii "}
            fields |= {"Depends": ", ".join(NEEDS.get(name, ()))}
            self.lines += re.sub(r"\$\{(.*?)\}", lambda match, known=fields: known.get(match[1], ""), form).splitlines()


def rpm_format(form, tags):
    """What stands in square brackets is repeated for each value of its tag."""

    def repeated(match):
        return "".join(match[1] + value + match[3] for value in tags.get(match[2], ()))

    form = re.sub(r"\[([^%]*)%\{(\w+)\}([^\]]*)\]", repeated, form)
    return re.sub(r"%\{(\w+)\}", lambda match: tags[match[1]][0], form).replace("\\n", "\n")


class ServiceCommand(Command):
    def systemctl(self):
        verb, name = self.words[0], self.words[-1]
        unit = self.state["units"].get(name, ["not-found", "inactive"])
        if verb in ("is-enabled", "is-active"):
            self.lines.append(unit[verb == "is-active"])
        elif verb == "show":
            self.lines += ["MainPID=0", f"ExecStart={{ path=x ; argv[]=x {self.state['arguments'].get(name, '')} ; }}"]
        elif verb != "reset-failed":
            self.log(*self.words)
            unit[0] = {"enable": "enabled", "mask": "masked", "unmask": "disabled"}.get(verb, unit[0])
            if verb == "stop":
                unit[1] = "inactive"
            elif verb == "restart":
                settings = self.read(SETTINGS[name]) if name in SETTINGS else None
                self.state["started_with"][name] = settings
                fails = self.state["fails_with"] and self.state["fails_with"] in (settings or "")
                unit[1] = "failed" if fails else "active"

    def nvidia_ctk(self):
        version = self.packages.get("nvidia-container-toolkit-base", "").partition("-")[0]
        if not version:
            raise Failure("nvidia-ctk: not found")
        if "--version" in self.arguments:
            self.lines.append(f"NVIDIA Container Toolkit CLI version {version}")
            return
        self.log(self.name, *self.words)
        driver = self.read("sys/module/nvidia/version").strip()
        flags = self.variables.get("NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS", "")
        old = "no-additional-gids" in flags or version < "1.19"
        devices = {"all": self.nodes(), **{f"GPU-{node}": [node] for node in self.nodes()}}
        edits = {name: {"deviceNodes": [{"path": f"/dev/{node}"} for node in each]} for name, each in devices.items()}
        spec = {"cdiVersion": "0.5.0" if old else "0.7.0", "kind": "nvidia.com/gpu"}
        spec["devices"] = [{"name": name, "containerEdits": each} for name, each in edits.items()]
        spec["containerEdits"] = {"mounts": [{"hostPath": f"/usr/lib64/libnvidia-ml.so.{driver}"}]}
        self.lines.append(json.dumps(spec))

    def modprobe(self):
        self.put("sys/module/nvidia/version", (self.root / LIBRARY).readlink().name.partition(".so.")[2])
        self.put("dev/nvidia0", "")

    def nvidia_smi(self):
        self.lines += [f"GPU-{node}, [N/A]" for node in self.nodes()]

    def engine(self):
        if "--version" in self.arguments:
            self.lines.append(f"{self.name} version {self.state['engines'][self.name]}")
        elif self.name in ("containerd", "crio"):
            self.dump()

    def dump(self):
        # Importing it takes longer than most commands do.
        import tomllib

        settings = {}
        for path in sorted(self.root.glob(f"etc/{self.name}/**/*.*")):
            if path.is_file():
                settings |= dotted(tomllib.loads(path.read_text(errors="replace")))
        if self.name == "containerd" and self.state["engines"][self.name] < "2" and "runtimes" not in str(settings):
            built_in = {"containerd": {"runtimes": {"runc": {"runtime_type": "io.containerd.runc.v2"}}}}
            settings |= dotted({"plugins": {"io.containerd.grpc.v1.cri": built_in}})
        self.lines += [f"{keys} = {json.dumps(value)}" for keys, value in settings.items()]


def dotted(table, start=""):
    found = {}
    for key, value in table.items():
        found |= dotted(value, f'{start}"{key}".') if isinstance(value, dict) else {f'{start}"{key}"': value}
    return found


def answer(root, name, arguments, variables):
    """A command's exit status, its output and its error."""
    method = name.replace("-", "_")
    kind = PackageCommand if hasattr(PackageCommand, method) else ServiceCommand
    command = kind(root, name, arguments, variables)
    before, error = json.dumps(command.state), ""
    try:
        getattr(kind, method, ServiceCommand.engine)(command)
    except Failure as failure:
        error = str(failure)
    if json.dumps(command.state) != before:
        command.put("run.json", json.dumps(command.state))
    return int(bool(error)), "".join(f"{line}\n" for line in command.lines), error


if __name__ == "__main__":
    status, output, error = answer(Path.cwd(), os.environ["STAND_IN"], sys.argv[1:], os.environ)
    sys.stdout.write(output)
    sys.stderr.write(error)
    sys.exit(status)
