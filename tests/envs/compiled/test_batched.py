"""The compiled dynamics play the real environment's episodes, and are never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray.envs.compiled.batched import MANY_SEEDS, CompiledBatch, start_states
from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.compiled.first_draws import first_uniforms
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import play, play_batch
from tests.toys import stump

FALLING = """
from protox_ray.envs.compiled.batched import CompiledBatch
from protox_ray.rollouts.episodes import play_batch
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.play.simulator import Simulator
from tests.toys import stump

interface, tree = inspect_env(EnvSpec(id="MountainCar-v0")), stump([0, 0], 0, 1, 2)
fused = Simulator.of(Runner(interface, map, StepBudget())).returns([tree], [0])
print(fused.item(), play_batch(CompiledBatch(interface, [0]), tree)[0].total)
"""


@pytest.mark.parametrize(
    ("task", "tree"),
    [
        ("CartPole-v1", stump([0, 0, 1, 0], 0, 0, 1)),
        ("Pendulum-v1", stump([0, 0, 1], 0, [1.0], [0.5])),
    ],
)
def test_episodes_in_one_batch_are_those_of_the_real_environment(task, tree):
    interface = inspect_env(EnvSpec(id=task))
    real, ours = (
        play(interface, tree, range(8)),
        play_batch(CompiledBatch(interface, range(8)), tree),
    )
    np.testing.assert_allclose(
        [e.total for e in ours], [episode.total for episode in real], rtol=1e-3
    )
    assert [(e.steps, e.ending) for e in ours] == [(e.steps, e.ending) for e in real]


def test_the_first_draws_of_many_seeds_are_numpys():
    seeds = [0, 1, 2**32 - 1, *np.random.default_rng(0).integers(2**32, size=300).tolist()]
    wanted = [np.random.default_rng(seed).random(4) for seed in seeds]
    assert np.array_equal(first_uniforms(seeds, 4), wanted)


@pytest.mark.parametrize("task", [task for task in DYNAMICS if DYNAMICS[task].starts])
def test_starts_that_are_drawn_all_at_once_are_those_of_the_real_resets(task, monkeypatch):
    spec, seeds = EnvSpec(id=task), range(5, 5 + MANY_SEEDS)
    wanted, resets = start_states(spec, seeds[-50:]), []
    seeded = gymnasium.utils.seeding.np_random
    monkeypatch.setattr(
        "gymnasium.utils.seeding.np_random", lambda s: resets.append(s) or seeded(s)
    )
    np.testing.assert_allclose(start_states(spec, seeds)[-50:], wanted, atol=1e-7)
    assert len(resets) == 3


@pytest.mark.slow
def test_an_edit_to_the_dynamics_reaches_kernels_that_are_already_cached(tmp_path):
    package = Path(protox_ray.__file__).parent
    shutil.copytree(package, tmp_path / "protox_ray", ignore=shutil.ignore_patterns("__pycache__"))

    def returns():
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        command = [sys.executable, "-c", FALLING]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert returns() == ["-200.0", "-200.0"]
    dynamics = tmp_path / "protox_ray" / "envs" / "compiled" / "dynamics.py"
    dynamics.write_text(dynamics.read_text().replace("return state, -1.0,", "return state, -2.0,"))
    assert returns() == ["-400.0", "-400.0"]
