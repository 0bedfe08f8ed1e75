"""Stores what today's code writes, as a fixture: `python -m tests.formats.snapshot FILE.tar.xz`.

A fixture is never made again. It stands for the files that users already have.
"""

import json
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

import protox_ray
from protox_ray.prototypes import checkpoints
from tests.audits.diagnosis import sled
from tests.audits.roads import careful, reckless, road, wary
from tests.distributed.toys import PROTOTYPES, TREE, write_yaml
from tests.report.runs import name_corner
from tests.trees.worlds import DIP, dip, turn

ENV = {"id": "tests.report.runs:Corners-v0", "feature_names": ["across", "down"]}
SMALL = {"workers": 0, "depth": 2, "refine": True, "refine_steps": 500} | TREE


def first_open(seen, mask):
    return int(mask.argmax() if seen[0] > 0 else 2 - mask[::-1].argmax())


# Trees with what versions 2 and 3 added.
OTHERS = {
    "masked": ("tests.trees.worlds:SmallDoors-v0", first_open, {}),
    "parts": ("tests.trees.worlds:SmallDials-v0", turn, {}),
    "history": (ENV, name_corner, {"history": 1, "same_actions": [[0, 1]]}),
    "linear": (DIP, dip, {"leaves": "linear", "max_parameters": 12}),
}


def sparse(tensors, dump=checkpoints.dump_tensors):
    """All but a few rows of the large weights as zeros, which the archive stores in no room."""
    with torch.no_grad():
        for tensor in tensors.values():
            if tensor.is_floating_point() and tensor.numel() > 5000:
                tensor[max(2, 3000 * len(tensor) // tensor.numel()) :] = 0
    return dump(tensors)


def write_everything():
    protox_ray.record(ENV, name_corner, out="steps", steps=1, frames=True, workers=0)
    protox_ray.fit_tree(ENV, name_corner, out="tree", **SMALL)
    with patch.object(checkpoints, "dump_tensors", sparse):
        protox_ray.fit_prototypes("steps", out="prototypes", workers=0, dimensions=4, **PROTOTYPES)
    protox_ray.record(ENV, "prototypes", out="scored", steps=1, workers=0)
    write_yaml(
        Path("run.yaml"), format_version=1, data="steps", tree={"depth": 1}, prototypes=False
    )
    shutil.copy(Path(protox_ray.__file__).parent / "tune_configs" / "protox.yaml", "space.yaml")
    models = ("tree", "tree/refined", "prototypes")
    expected = {
        "actions": {model: protox_ray.predict(model, "steps").tolist() for model in models},
        "evidence": protox_ray.explain("prototypes", "steps", 40)["evidence"],
    }
    expected["others"] = {name: write_tree(name, *given) for name, given in OTHERS.items()}
    write_stopped_refinement()
    write_audits()
    write_decisions()
    Path("expected.json").write_text(json.dumps(expected))


def write_tree(name, env, agent, settings):
    protox_ray.record(env, agent, out=f"{name}-steps", steps=1, workers=0)
    protox_ray.fit_tree(env, agent, out=name, workers=0, depth=2, **TREE | settings)
    return protox_ray.predict(name, f"{name}-steps").tolist()


def write_stopped_refinement():
    with (
        patch("protox_ray.trees.distil._tested", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        protox_ray.fit_tree(DIP, dip, out="stopped-tree", leaves="linear", **SMALL)


def write_audits():
    """A finished one, and one that was stopped just before it had stored its result."""
    audit = partial(protox_ray.audit, road(), reckless, against=careful, episodes=30, rescues=1)
    audit = partial(audit, fail="terminated")
    audit(out="audit", workers=0)
    with (
        patch("protox_ray.runs.journal.SAVE_SECONDS", 0),
        patch("protox_ray.runs.journal.SAVE_SHARE", float("inf")),
        patch("protox_ray.commands.audit.figures_of", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        audit(out="stopped-audit", workers=0)


def write_decisions():
    """A check, a tree that keeps a rule, a stress test and a diagnosis."""
    rule, few = "never ice > 0.8 and action != 2", {"episodes": 40, "workers": 0}
    protox_ray.fit_tree(road(), wary, out="guarded", require=rule, depth=1, workers=0, **TREE)
    protox_ray.check(road(), [wary, "guarded"], out="check", require=rule, **few)
    protox_ray.stress(road(), careful, out="stress", vary="brakes=1..15", **few)
    moved = {"id": f"{sled.__name__}:moved", "args": {"order": [1, 0, 2, 3]}}
    pilot, home = {"source": f"{sled.__name__}:pilot", "batched": True}, f"{sled.__name__}:home"
    protox_ray.diagnose(moved, pilot, home=home, out="diagnosis", max_env_steps=20_000, workers=0)


def stored(member):
    """Leaves out what is drawn from the rest, the encoder's trials, and whose machine it was."""
    if re.search(r"report\.html|tensorboard|\.lock|tune/.*encoder", member.name):
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            write_everything()
        archive.add(folder, ".", filter=stored)
