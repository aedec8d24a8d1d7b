"""What the stand-ins for a recorded host's programs share: its files, and their own state in run.json."""

import json

LIBRARY, FABRIC = "usr/lib64/libnvidia-ml.so.1", "usr/share/nvidia/nvswitch/fabricmanager.cfg"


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
