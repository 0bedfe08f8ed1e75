"""Small real runs to draw reports from, under names that would harm a careless page."""

import json
import shutil

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.commands.tree import files_of
from protox_ray.envs.spec import Preprocessing
from protox_ray.runs.result import result_file
from protox_ray.runs.stage import Stage
from protox_ray.storage import Location
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.measure.figures import measure_fidelity, name_tree
from protox_ray.trees.measure.records import (
    SizeSearchFigures,
)

FEATURES = ["</script><b>x", 'a\'s "y"\n{{ 7 * 7 }} $\\frac$']
ACTIONS = ["<img src=x onerror=alert(1)>", "_a $b$ & <!--<script>\u2028\x00", "右" * 50]
# As the page spells them, with control characters made visible.
SHOWN_FEATURES = [FEATURES[0], r"""a\'s "y"\n{{ 7 * 7 }} $\\frac$"""]
SHOWN_ACTIONS = [ACTIONS[0], "_a $b$ & <!--<script>\\u2028\\x00", ACTIONS[2]]
FOLDER = "<b onclick='x'>\"run\"\n&amp;"
FRONT = "<i>front"
JOINTS = [
    f"{side} {joint} torque" for side in ("left", "right") for joint in ("hip", "knee", "foot")
]


class Dot(gymnasium.Env):
    """A dot wanders for 30 steps. It pays to name the corner of the picture that it is in."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._place, {}

    def step(self, action):
        reward, moved = self._reward(action), self._place + self.np_random.normal(0, 0.4, 2)
        self._place = moved.clip(-1, 1).astype(np.float32)
        return self._place, reward, False, False, {}

    def _reward(self, action):
        return float(action == name_corner(self._place))

    def render(self):
        picture = np.zeros((84, 84, 3), np.uint8)
        left, top = (30 * (self._place + 1)).astype(int)
        picture[top : top + 24, left : left + 24] = (255, 200, 0)
        return picture


class Pointer(Dot):
    """It pays to point at the dot, with an action of two dimensions."""

    action_space = spaces.Box(-1, 1, (2,))

    def _reward(self, action):
        return -float(np.square(action - self._place).sum())


class Signal(gymnasium.Env):
    """One camera of two shows a lamp, red or green. On red, the speed decides how hard to brake."""

    observation_space = spaces.Dict(
        [
            (FRONT, spaces.Box(0, 255, (20, 36, 3), np.uint8)),
            ("rear", spaces.Box(0, 255, (20, 36, 3), np.uint8)),
            ("speed", spaces.Box(0, 30, (1,))),
            (FEATURES[0], spaces.Box(0, np.inf, (1,))),
        ]
    )
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        random, pictures = self.np_random, np.zeros((2, 20, 36, 3), np.uint8)
        for picture, colour in zip(pictures, (random.integers(2), 2), strict=True):
            top, left = random.integers((16, 32))
            picture[top : top + 4, left : left + 4, colour] = 255
        numbers = np.float32([[random.uniform(0, 30)], [random.choice([1, 2, np.inf])]])
        values = (*pictures, *numbers)
        return dict(zip(self.observation_space, values, strict=True)), 0.0, False, False, {}


def brake(seen):
    red = seen[FRONT][..., 0].max() > 200
    return [int(red), int(red and seen["speed"][0] > 15)]


gymnasium.register("Signal-v0", Signal, max_episode_steps=12)
SIGNAL = "tests.report.runs:Signal-v0"
gymnasium.register("Corners-v0", Dot, max_episode_steps=30)
gymnasium.register("Pointer-v0", Pointer, max_episode_steps=30)
DOT = {"id": "tests.report.runs:Corners-v0", "feature_names": FEATURES, "action_names": ACTIONS}
POINTER = {"id": "tests.report.runs:Pointer-v0", "action_names": ["across", "down"]}


def name_corner(place):
    """The boundaries are curved, so that no small tree is perfect."""
    return 0 if place[0] < 0.6 * place[1] ** 2 - 0.4 else 1 + int(place[1] > 0.5 * place[0] ** 2)


def point(place):
    return 0.8 * place


def store_tree(folder, named, states, actions, episode):
    """The folder that `protox tree --data` would write if it had found this tree."""
    trees = {"tree": name_tree(named.tree, named.features, Preprocessing(), states)}
    measured = measure_fidelity(
        trees, Samples(states, actions), episode, SizeSearchFigures(by_depth=[])
    )
    files = files_of(measured)
    files |= result_file(measured.figures, files, data="steps.npz")
    Stage(Location.of(folder), "made").commit(files)
    return folder


def edited_copy(folder, copy, name, edit):
    """A copy of a run with `edit` applied to one JSON file, and no manifest to tell of it."""
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("_manifest.json"))
    content = json.loads((copy / name).read_text())
    edit(content)
    (copy / name).write_text(json.dumps(content))
    return copy
