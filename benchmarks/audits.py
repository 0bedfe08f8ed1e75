"""Three audits of other people's agents. Name some to run no others.

Their pages are left under ~/protox-runs/benchmarks.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import protox_ray
from benchmarks.subjects import RESULTS, SCRATCH, SHARED, agent_path

FILE = RESULTS / "audits.json"


def audited(name: str, *flags: object, folder: Path | None = None) -> dict:
    """From the command line, start to finish."""
    out = SCRATCH / f"audit-{name}"
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "protox_ray", "audit", *map(str, flags), "--out", str(out)]
    subprocess.run(command, cwd=folder, check=True)
    return json.loads((out / "result.json").read_text())["audit"]


def pendulum() -> dict:
    env, agent = "Pendulum-v1", agent_path("Pendulum-v1")
    return audited("pendulum", "--env", env, "--agent", agent, "--fail", "return < -590")


def lander() -> dict:
    env, agent = "LunarLander-v3", agent_path("LunarLander-v3")
    tree = protox_ray.fit_tree(env, agent, depth=2, out=SCRATCH / "lander-tree").folder
    return audited(
        "lander", "--env", env, "--agent", agent, "--against", tree, "--fail", "return < 130"
    )


def highway() -> dict:
    flags = "--env road:road --agent late.zip --against early.zip --fail info:crashed"
    return audited("highway", *flags.split(), folder=SHARED / "agents" / "highway")


AUDITS = {"pendulum": pendulum, "lander": lander, "highway": highway}

if __name__ == "__main__":
    for name in sys.argv[1:] or AUDITS:
        found = AUDITS[name]()
        earlier = json.loads(FILE.read_text()) if FILE.exists() else {}
        FILE.write_text(json.dumps(earlier | {name: found}, indent=1) + "\n")
