"""Finished runs of every command, as a fixture that later releases must keep.

Run this file by its path, with the release to record installed, and name a new `runs/*.tar.xz`.
"""

import json
import os
import re
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import protox_ray

# It is stored with the runs, and has no Gymnasium wrapper: their source decides a fingerprint.
TASK = """
import gymnasium
import numpy as np


class Sides(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, steps=20):
        self.render_mode, self.steps = render_mode, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return self.move(), {}

    def step(self, action):
        self.left -= 1
        reward = float(action == (self.dot[0] > 0))
        return self.move(), reward, self.left == 0, False, {}

    def move(self):
        self.dot = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.dot

    def render(self):
        picture = np.zeros((84, 84, 3), np.uint8)
        x, y = ((self.dot + 1) * 3).astype(int) * 12
        picture[y : y + 12, x : x + 12] = 255
        return picture


def newest(observation):
    return int(observation[-2] > 0)
"""
ENV = {"id": "sides_task:Sides", "args": {"steps": 10}, "action_names": ["left", "right"]}
TREE = {"depth": 1, "samples": 100, "rounds": 1, "round_samples": 20, "candidates": 2}
TREE |= {"attempts": 1, "select_episodes": 2, "test_episodes": 3}
TINY = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "policy_kwargs": {"net_arch": [2]}}
TRAIN = {"steps": 16, "checkpoints": 1, "hyperparameters": TINY}
PROTOTYPES = {"encoder_steps": 1, "projections": 1, "per_action": 1, "dimensions": 2}
PROTOTYPES |= {"play_episodes": 2}

# Each is a function of the package, and its arguments. The agent `stacked` sees two observations.
COMMANDS = {
    "train": ("train", {"env": ENV} | TRAIN),
    "record": ("record", {"env": ENV, "agent": "stacked", "steps": 40, "noise": 0.1, "seed": 3}),
    "tree": ("fit_tree", {"env": ENV, "agent": "stacked"} | TREE),
    "tree from data": ("fit_tree", {"data": "steps", "depth": 1}),
    "tree sweep": ("sweep", {"configs": "tree", "env": ENV, "agent": "stacked"} | TREE),
    "prototypes": ("fit_prototypes", {"data": "steps", "env": ENV} | PROTOTYPES),
    "protox sweep": ("sweep", {"configs": "protox", "data": "steps"} | PROTOTYPES),
    "run": (
        "run",
        {"env": ENV, "train": TRAIN, "record": {"steps": 60}, "tree": TREE, "prototypes": False},
    ),
    "run without a tree": (
        "run",
        {"env": ENV, "agent": "stacked", "record": {"steps": 60}}
        | {"tree": False, "prototypes": PROTOTYPES},
    ),
}


def call(name, **changes):
    """Run one of the commands, and give its folder."""
    function, arguments = COMMANDS[name]
    result = getattr(protox_ray, function)(**arguments | changes, workers=0)
    return Path(getattr(result, "folder", result))


def write_everything():
    from protox_ray.prototypes import checkpoints

    def hollow(tensors, dump=checkpoints.dump_tensors):
        """Large weights as zeros, which the archive stores in no room."""
        large = {k for k, t in tensors.items() if t.is_floating_point() and t.numel() > 500}
        return dump({k: t.new_zeros(t.shape) if k in large else t for k, t in tensors.items()})

    Path("sides_task.py").write_text(TASK)
    agent = {"source": "sides_task:newest", "frame_stack": 2}
    protox_ray.fit_tree(ENV, agent, out="stacked", workers=0, **TREE)
    protox_ray.record(ENV, "sides_task:newest", out="steps", steps=60, frames=True, workers=0)
    os.environ["PROTOX_STORAGE"] = "storage"
    with patch.object(checkpoints, "dump_tensors", hollow):
        folders = {name: call(name).name for name in COMMANDS}
    Path("folders.json").write_text(json.dumps(folders))


def stored(member):
    """Leaves out what no finished run needs, and whose machine it was."""
    if re.search(r"report\.html|tensorboard|\.lock|__pycache__|tune/(?!best-tree)", member.name):
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            write_everything()
        archive.add(folder, ".", filter=stored)
