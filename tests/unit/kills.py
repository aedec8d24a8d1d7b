"""Shows a recorded host as a kill at each write or command of a run would leave it.

The run is made once, and the host's tree is copied before each rename, deletion, new link and command. So, as after
SIGKILL, no `finally` or `except` has tidied up. A command is atomic here: it has run whole, or not at all.

    for point in kill_points(host.root, lambda: stage(host)):
        stage(host)
        assert host.configuration() == expected, point
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

WATCHED = ((os, "replace"), (os, "rename"), (os, "unlink"), (os, "symlink"), (subprocess, "Popen"))


def kill_points(root, run, *, untouched=("sys", "proc")):
    """Makes the run at once. The result then yields a description of each point, with `root` put back to it.

    `run` must not write to the `untouched` folders.
    """
    camera = _Camera(root, Path(tempfile.mkdtemp(dir=root.parent)), untouched)
    with ExitStack() as patches:
        for module, name in WATCHED:
            patches.enter_context(mock.patch.object(module, name, camera.before(getattr(module, name))))
        run()
    assert camera.pictures, "the run wrote nothing"
    return camera.replay()


class _Camera:
    def __init__(self, root, folder, untouched):
        self._root = root
        self._folder = folder
        self._untouched = untouched
        self._busy = False
        self._last = self._fingerprint()
        self.pictures = []

    def before(self, action):
        def watched(*arguments, **options):
            if not self._busy:
                self._take(f"{action.__name__} {str(arguments[0]).replace(str(self._root), '')[:120]}")
            return action(*arguments, **options)

        return watched

    def replay(self):
        for description, picture in self.pictures:
            for path in self._entries():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            for path in picture.iterdir():
                path.rename(self._root / path.name)
            yield description

    def _entries(self):
        return [path for path in self._root.iterdir() if path.name not in self._untouched]

    def _take(self, action):
        """A point that leaves what the one before it left is no new case."""
        fingerprint = self._fingerprint()
        if fingerprint == self._last:
            return
        self._last = fingerprint
        picture = self._folder / str(len(self.pictures))
        picture.mkdir()
        self._busy = True
        try:
            subprocess.run(["cp", "-a", *self._entries(), picture], check=True)
        finally:
            self._busy = False
        self.pictures.append((f"killed at point {len(self.pictures)}, before {action}", picture))

    def _fingerprint(self):
        found = {}
        for folder, folders, files in os.walk(self._root):
            if folder == str(self._root):
                folders[:] = set(folders).difference(self._untouched)
            for name in files:
                stat = os.lstat(f"{folder}/{name}")
                found[folder, name] = (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        return found
