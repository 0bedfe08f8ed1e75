"""Environments that don't follow their seeds, and those that can't share a process."""

import pickle
import random
from itertools import cycle

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.rollouts.trial import workers_for
from tests.rollouts.plain import plain_loop
from tests.toys import stump

ALWAYS = stump([1], -np.inf, 0, 1)


class Market(gymnasium.Env):
    """Pays the price that it shows. How it comes by that price is up to `source`."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
    open_copies, shared = 0, 0.0

    def __init__(self, source):
        if source == "one copy" and Market.open_copies:
            raise RuntimeError("the port is taken")
        Market.open_copies += 1
        self.source, self.own, self.resets, self.wear = source, np.random.default_rng(7), 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets, self.time, Market.shared = self.resets + 1, 0, self.np_random.random()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.wear = self.time + 1, self.wear + action
        price = self.np_random.random() + self._extra()
        return np.float32([price]), price * action, False, self.time == 8, {}

    def _extra(self):
        return {
            "numpy": np.random.random,
            "python": random.random,
            "seeded once": self.own.random,
            "seeded once, at the end": lambda: self.own.random() if self.time == 8 else 0,
            "rare hazard": lambda: self.time == 4 and self.own.random() < 0.03,
            "rare scene": lambda: self.time == 8 and self.resets % 30 == 20,
            "never seeded": lambda: np.random.default_rng().random(),
            "scene": lambda: self.resets % 25,
            "slow scene": lambda: self.resets // 30,
            "wear": lambda: self.wear,
            "shared": lambda: Market.shared,
        }.get(self.source, int)()

    def close(self):
        Market.open_copies -= 1


def runner(source, workers=map):
    Market.open_copies = 0
    spec = EnvSpec(id=f"{__name__}:Market", args={"source": source})
    return Runner(inspect_env(spec), workers, StepBudget())


def elsewhere(function, tasks):
    """As a pool does, it gives each task its own copy of the function."""
    return [pickle.loads(cloudpickle.dumps(function))(task) for task in tasks]


@pytest.mark.parametrize(
    "source",
    [
        "seeded once",
        "seeded once, at the end",
        "scene",
        "slow scene",
        "wear",
        "rare hazard",
        "rare scene",
    ],
)
@pytest.mark.parametrize("workers", [map, elsewhere])
def test_what_carries_over_between_episodes_does_so_as_in_a_plain_loop(source, workers):
    playing = runner(source, workers)
    returns = [*playing.returns([ALWAYS], range(35))[0], *playing.returns([ALWAYS], [35, 36])[0]]
    assert returns == plain_loop(Market(source), lambda seen: 1, range(37))["returns"]
    assert not playing.interface.follows_seed


def test_an_environment_that_is_never_seeded_gets_a_caution():
    env = {"id": f"{__name__}:Market", "args": {"source": "never seeded"}}
    (caution,) = protox_ray.evaluate(env, lambda seen: 1, episodes=2, workers=0)["cautions"]
    assert "don't follow from their seeds" in caution


@pytest.mark.parametrize("source", ["numpy", "python", "shared", "one copy", "own"])
def test_an_episode_that_can_follow_its_seed_is_the_same_in_any_company(source):
    playing = runner(source)
    (together,) = playing.returns([ALWAYS], range(12))
    assert together.tolist() == [playing.returns([ALWAYS], [seed]).item() for seed in range(12)]
    assert len(set(together)) == 12
    assert playing.interface.cautions == ()
    assert playing.interface.findings.side_by_side == (source == "own")


class Watched(Market):
    """Leaves itself where an agent can look at what it doesn't show."""

    def reset(self, *, seed=None, options=None):
        Watched.latest, outcome = self, super().reset(seed=seed)
        self.secret = int(self.np_random.integers(2**20))
        return outcome


def oracle(seen):
    return Watched.latest.secret >> Watched.latest.time & 1


def test_a_function_that_looks_into_its_environment_is_given_one_at_a_time():
    env = {"id": f"{__name__}:Watched", "args": {"source": "own"}}
    ours = protox_ray.evaluate(env, oracle, episodes=6, workers=0)["returns"]
    assert ours == plain_loop(Watched("own"), oracle, range(6))["returns"]


def test_the_callers_global_generators_are_left_as_they_were():
    random.seed(1)
    runner("python").returns([ALWAYS], range(3))
    assert random.random() == random.Random(1).random()


def test_environments_that_were_kept_are_closed_in_the_end():
    playing = runner("scene")
    playing.returns([ALWAYS], range(3))
    assert Market.open_copies == 1
    del playing
    assert Market.open_copies == 0


RESETS = 0


class Theatre(Market):
    """Every twentieth episode pays more. It keeps its place in that series by `source`."""

    resets_of_all = 0

    def __init__(self, source):
        super().__init__(source)
        self.scenes = cycle(range(20)) if source == "iterator" else None
        self.draw = np.random.default_rng(0).integers if source == "method" else None
        self.space, self.array, self.log = spaces.Discrete(20, seed=0), np.zeros(1), []
        self.hours, self.action_space = 0.0, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.np_random, self.time = np.random.default_rng(seed), 0
        self.pays = bool(self._place() % 20 == 19)
        return np.zeros(1, np.float32), {"action": self.action_space.sample()}

    def _place(self):
        global RESETS
        RESETS += self.source == "global"
        Theatre.resets_of_all += self.source == "class"
        self.array += self.source == "array"
        self.log += [None] * (self.source == "list")
        return {
            "iterator": lambda: next(self.scenes),
            "method": lambda: self.draw(20),
            "space": self.space.sample,
            "global": lambda: RESETS,
            "class": lambda: Theatre.resets_of_all,
            "array": lambda: self.array[0],
            "list": lambda: len(self.log),
            "float": lambda: self.hours,
        }.get(self.source, int)()

    def step(self, action):
        self.time, self.hours = self.time + 1, self.hours + 0.5 * (self.source == "float")
        return np.zeros(1, np.float32), float(self.pays), False, self.time == 2, {}


@pytest.mark.parametrize(
    "source", ["iterator", "method", "space", "global", "class", "array", "list", "float", "none"]
)
def test_a_rare_scene_is_found_whatever_keeps_the_count(source):
    spec = EnvSpec(id=f"{__name__}:Theatre", args={"source": source})
    interface = inspect_env(spec)
    workers_for(interface, map, ALWAYS)
    assert interface.follows_seed == (source == "none")
    assert source != "none" or interface.findings.trial_steps <= 20


def test_a_tree_that_copies_its_agent_is_not_blamed_for_the_scenes_that_it_met(tmp_path):
    env = {"id": f"{__name__}:Market", "args": {"source": "scene"}}
    settings = {"depth": 1, "samples": 100, "rounds": 0, "select_episodes": 5, "workers": 0}
    result = protox_ray.fit_tree(
        env, lambda seen: 1, out=tmp_path, test_episodes=30, epsilon=0, **settings
    )
    tree, agent = result["tree"], result["agent"]
    assert tree["fidelity"] == 1
    assert tree["tail"]["own_failures"] == 0
    # Their means differ by their scenes, which the interval of two separate samples allows for.
    assert tree["lead_ci95"] == pytest.approx(
        np.hypot(tree["return_ci95"], agent["return_ci95"]), rel=0.05
    )
    assert 0 < abs(tree["return_mean"] - agent["return_mean"]) < tree["lead_ci95"]
    assert tree["verdict"] != "surpasses"
    assert any("don't follow from their seeds" in caution for caution in result["cautions"])


def test_episodes_that_no_seed_brings_back_are_not_recorded_by_seed(tmp_path):
    env = {"id": f"{__name__}:Market", "args": {"source": "scene"}}
    with pytest.raises(protox_ray.ProtoxError, match="--seeds can't bring any back"):
        protox_ray.record(env, lambda seen: 1, seeds=[3, 7], out=tmp_path, workers=0)
