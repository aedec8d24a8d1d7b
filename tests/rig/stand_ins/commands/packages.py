"""Stand-ins for apt, dnf and zypper, for tests that have no root, only read, or make hundreds of runs."""

import fnmatch
import re

from tests.rig.stand_ins.commands.command import FABRIC, LIBRARY, Command, Failure

DRIVERS, TOOLKITS = ["570.86.15", "580.95.05", "590.44.01", "595.45.04"], ["1.17.8", "1.20.0", "1.20.1"]
HEADS = ("nvidia-open", "cuda-drivers")
# From NVIDIA's repository, and at the driver's version.
DRIVER_PARTS = (*HEADS, "libcuda1", "libnvidia-nscq", "nvidia-fabricmanager", "nvidia-fabric-manager", "nvidia-imex")
NEEDS = {
    **{head: ["libcuda1", "dkms"] for head in HEADS},
    "nvidia-cuda-toolkit": ["libcuda1"],
    "zfs-dkms": ["dkms"],
}


class PackageCommand(Command):
    def resolve(self, specs):
        """The versions that installing these would bring, and the names that were asked for."""
        versions, asked = {}, []
        for spec in specs:
            name, wanted = re.fullmatch(r"(.*?)(?:[-=](\d+\.[\d.*]+.*))?", spec).groups()
            if name.startswith(("kernel-devel", "linux-headers")):
                continue
            asked.append(name)
            versions[name] = self.offer(name, wanted)
            for needed in NEEDS.get(name, ()):
                if name in HEADS and needed in DRIVER_PARTS:
                    versions[needed] = versions[name]
                elif needed not in self.packages:
                    versions[needed] = self.offer(needed, None)
        changing = {name: version for name, version in versions.items() if self.packages.get(name) != version}
        if not self.is_rehearsal() and (held := set(changing) & set(self.state["held"])):
            raise Failure(f"Unable to find a match: {held}")
        return changing, asked

    def is_rehearsal(self):
        return any(each.startswith(("--setopt=cachedir", "--config-file", "--cache-dir")) for each in self.arguments)

    def log(self, *words):
        if not self.is_rehearsal():
            super().log(*words)

    def listing(self, patterns):
        """Each name with each of its versions."""
        known = [*DRIVER_PARTS, *(f"{name}-{branch}" for name in DRIVER_PARTS for branch in (570, 580))]
        for pattern in patterns:
            for name in fnmatch.filter(known, pattern) or [pattern]:
                versions = DRIVERS if name in known else TOOLKITS if "container" in name else ["1.0"]
                yield from ((name, f"{version}-1") for version in versions)

    def offer(self, name, wanted):
        if "container" not in name and re.sub(r"-\d+$", "", name) not in DRIVER_PARTS:
            return f"{wanted or '1.0'}-1"
        sources = [*self.root.glob("etc/*/**/gpuready*.repo"), *self.root.glob("etc/apt/*/gpuready*.list")]
        if not (sources or self.is_rehearsal()):
            raise Failure(f"No match for argument: {name}")
        offered = fnmatch.filter(TOOLKITS if "container" in name else DRIVERS, (wanted or "*").partition("-")[0])
        if not offered:
            raise Failure(f"Unable to find a match: {name}-{wanted}")
        return f"{offered[-1]}-1"

    def install(self, specs):
        for spec in specs:
            if headers := re.match(r"(?:kernel-devel-(?:uname-r = )?|linux-headers-)(\d.*)", spec):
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
        if "--available" in self.arguments:
            self.lines += [f"{name} x86_64 {version}" for name, version in self.listing(names)]
        elif verb == "repoquery":
            self.lines += [f"{name} x86_64" for name in self.chosen()]
        elif "--assumeno" in self.arguments:
            changing = self.resolve(names)[0] or {"kernel-devel": "1.0-1"}
            self.lines += ["Installing:", *(f" {name} x86_64 {new}" for name, new in changing.items())]
            raise Failure("Operation aborted.")
        else:
            self.log(self.name, *self.words)
            if verb == "install":
                self.install(names)
            elif names[:1] == ["enable"]:
                module, stream = names[1].split(":")
                self.put(f"etc/dnf/modules.d/{module}.module", f"name={module}\nstream={stream}\nstate=enabled\n")
            elif verb == "versionlock":
                self.hold([re.sub(r"-0:.*", "", name) for name in names[1:]], held=names[0] == "add")

    def zypper(self):
        verb, *names = self.words
        if "--xmlout" in self.arguments:
            found = self.listing(names) if verb == "search" else self.resolve(names)[0].items()
            rows = "".join(f'<solvable name="{name}" edition="{version}"/>' for name, version in found)
            self.lines.append(f"<stream><install-summary><to-install>{rows}</to-install></install-summary></stream>")
            return
        self.log(self.name, *self.words)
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

    def apt_cache(self):
        verb, *names = self.words
        if verb == "pkgnames":
            self.lines += {name for name, _ in self.listing(["*"])}
        else:
            self.lines += [f"{name} | {version} | stand-in Packages" for name, version in self.listing(names)]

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
