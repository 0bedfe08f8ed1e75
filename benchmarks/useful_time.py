"""Runs `protox` and notes its seconds in the simulator, the agent and the fit (Linux).

`python -m benchmarks.useful_time FILE ARGUMENT...` looks at the stack a hundred times a second.
FILE gets the peak memory, those seconds under "useful", and the rest under the package's function
that took them.
"""

import json
import re
import runpy
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from types import FrameType

USEFUL = re.compile(
    r"/(gymnasium/(envs|wrappers)|Box2D|stable_baselines3|torch|sklearn|trees/learn)/"
    r"|/protox_ray/prototypes/(encoder/|layers/|losses)"
    r"|/protox_ray/agents/.*(policy|mlp)\.py"
)


def kind_of(frame: FrameType | None) -> str:
    places = []
    while frame:
        places.append(f"{frame.f_code.co_filename}:{frame.f_code.co_name}")
        frame = frame.f_back
    if any(place.startswith("<frozen importlib") for place in places):
        return "imports"
    if any(map(USEFUL.search, places)):
        return "useful"
    return next((p.rpartition("/protox_ray/")[2] for p in places if "/protox_ray/" in p), "other")


def main() -> None:
    file, seconds, last = Path(sys.argv.pop(1)), Counter[str](), time.thread_time()

    def sample(_: int, frame: FrameType | None) -> None:
        """A long call into C puts the signal off, so a sample counts for all since the last."""
        nonlocal last
        before, last = last, time.thread_time()
        seconds[kind_of(frame)] += last - before

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        runpy.run_module("protox_ray", run_name="__main__")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        # The system's count for a child, `ru_maxrss`, begins at its parent's size.
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        file.write_text(json.dumps({"megabytes": int(peak) / 1000} | dict(seconds.most_common())))


if __name__ == "__main__":
    main()
