"""Time, memory and module runs of a command."""

import re
import statistics
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PING = [{"hosts": "gpu_nodes", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


class Figure(NamedTuple):
    work: str
    value: float
    limit: float
    detail: str = ""


class Cost(NamedTuple):
    seconds: float
    gib: float


def cost(process):
    """Memory is the peak of the proportional set sizes of the process and its descendants, sampled each second."""
    started, peaks, done = time.monotonic(), [0], threading.Event()

    def sample():
        while not done.wait(1):
            peaks.append(_kib(process.pid))

    threading.Thread(target=sample, daemon=True).start()
    output = process.communicate()[0]
    done.set()
    assert process.returncode == 0, output
    assert not re.search(r" changed=[1-9]", output or ""), "the run was not a converged one"
    return Cost(time.monotonic() - started, max(peaks) / 2**20)


def _kib(pid):
    with suppress(OSError, TypeError):
        own = int(re.search(r"^Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)[1])
        return own + sum(map(_kib, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return 0


def in_turns(ours, baseline, pairs):
    """The median cost of each. They take turns, so that a busy spell of the machine hits both."""
    costs = [(cost(ours()), cost(baseline())) for _ in range(pairs)]
    return [
        Cost(statistics.median(each.seconds for each in side), max(each.gib for each in side))
        for side in zip(*costs, strict=True)
    ]


def ratio(work, ours, baseline, limit):
    return Figure(
        work, ours.seconds / baseline.seconds, limit, f"{ours.seconds:.1f} s against {baseline.seconds:.1f} s"
    )


def module_runs(fleet, playbook):
    run = fleet.run(playbook, "-vvv")
    assert (run.status, run.changed) == (0, 0), run.output
    return run.output.count("Using module file")
