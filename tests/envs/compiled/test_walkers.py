"""MuJoCo's tasks: their compiled rules, their names and their old versions."""

import numpy as np
import pytest

from protox_ray import ProtoxError
from protox_ray.envs.compiled import walkers
from protox_ray.envs.compiled.walkers import RULES, Walker, agrees, is_walker, proven_walker
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks.standard import TASKS

pytest.importorskip("mujoco")


def actions_for(walker, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (300, len(walker.body.controls)))


@pytest.mark.parametrize("task", RULES)
def test_the_compiled_step_gives_gymnasiums_states_rewards_and_falls_to_the_last_bit(task):
    walker = proven_walker(task)
    assert all(agrees(walker, seed, actions_for(walker, seed)) for seed in range(3))


@pytest.mark.parametrize("wrong", [{"effort_cost": 2e-3}, {"steepest": 0.3}, {"fastest": 1.0}])
def test_the_proof_notices_a_wrong_rule(wrong):
    walker = Walker("Hopper-v5")
    walker.rules = walker.rules._replace(**wrong)
    assert not agrees(walker, 0, actions_for(walker))


def test_an_unknown_gymnasium_or_a_failed_proof_leaves_the_playing_to_gymnasium(monkeypatch):
    monkeypatch.setitem(RULES, "Swimmer-v5", RULES["Swimmer-v5"]._replace(bonus=1.0))
    assert proven_walker.__wrapped__("Swimmer-v5") is None
    assert proven_walker.__wrapped__("Hopper-v5") is not None
    monkeypatch.setattr(walkers.gymnasium, "__version__", "1.20.0")
    assert proven_walker.__wrapped__("Hopper-v5") is None


@pytest.mark.parametrize(
    "changed",
    [
        {"id": "Hopper-v4"},
        {"args": {"healthy_reward": 0.5}},
        {"wrappers": ["gymnasium.wrappers:ClipAction"]},
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_changed_task_is_never_fused(changed):
    assert is_walker(inspect_env(EnvSpec(id="Hopper-v5")))
    assert not is_walker(inspect_env(EnvSpec.parse({"id": "Hopper-v5"} | changed)))


@pytest.mark.parametrize("task", RULES)
def test_an_action_is_named_after_the_joint_whose_angle_and_spin_it_drives(task):
    model, known = Walker(task).env.unwrapped.model, TASKS[task]
    for name, joint in zip(known.actions, model.actuator_trnid[:, 0], strict=True):
        shown = model.nq - RULES[task].hidden
        assert known.features[model.jnt_qposadr[joint] - RULES[task].hidden] == f"{name}_angle"
        assert known.features[shown + model.jnt_dofadr[joint]] == f"{name}_spin"


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_retired_version_is_refused_with_the_one_to_use():
    with pytest.raises(ProtoxError, match="Use --env Hopper-v5"):
        inspect_env(EnvSpec(id="Hopper-v3"))
