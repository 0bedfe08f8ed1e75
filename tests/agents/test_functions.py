"""Python callables, and our own models, as agents."""

from itertools import count

import numpy as np
import pytest
import torch

import protox_ray
from protox_ray import ProtoxError, load_policy
from tests.envs.worlds import SPACES, World, world
from tests.toys import QUICK, QUIZ, slope


def earned(env, agent):
    return protox_ray.evaluate(env, agent, episodes=2, workers=0)["return_mean"]


@pytest.mark.parametrize(
    "sees", ["vector", "matrix", "shifted", "dict", "shifted dict", "tuple", "colour"]
)
def test_a_function_gets_the_environments_own_observations(sees):
    seen = []
    earned(world(sees=sees), lambda observation: seen.append(observation) or 0)
    assert all(SPACES[sees].contains(observation) for observation in seen)
    np.testing.assert_equal(seen[0], World(sees).reset(seed=0)[0])


@pytest.mark.parametrize(
    ("takes", "action", "total"),
    [
        ("shifted", -1, -10),
        ("choice", True, 10),
        ("choice", np.array([2.0]), 20),
        ("choice", torch.tensor(2), 20),
        ("torques", (1, 2.5), 35),
        ("torques", torch.tensor([[2.0, 5.0]], requires_grad=True), 70),
    ],
)
def test_an_action_in_any_usual_form_reaches_the_environment(takes, action, total):
    assert earned(world(takes=takes), lambda _: action) == total


def test_a_batched_function_gets_all_states_at_once_and_cannot_change_them():
    def spoil(batch):
        actions = (batch[:, 0] > 0).astype(int)
        batch[:] = 0
        return actions

    states = np.float32([[1, 0, 0, 0], [-1, 0, 0, 0]])
    assert load_policy({"source": spoil, "batched": True}, world()).act(states).tolist() == [1, 0]
    assert states[:, 0].tolist() == [1, -1]


def test_a_function_may_give_the_same_array_each_time():
    action = np.zeros(2)
    policy = load_policy(lambda seen: np.multiply(seen[:2], 0.5, out=action), world(takes="unit"))
    assert policy.act([[1, 0, 0, 0], [0, 1, 0, 0]]).tolist() == [[0.5, 0], [0, 0.5]]


def test_a_function_is_named_by_its_module_or_by_its_file(tmp_path):
    (tmp_path / "mine.py").write_text("ONE = 1\nact = lambda _: ONE\nother = lambda _: 2 * ONE")
    assert earned(QUIZ, "tests.toys:slope") == 20
    assert earned(world(), tmp_path / "mine.py") == 10
    assert earned(world(), f"{tmp_path}/mine.py:other") == 20


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda _: 3, r"chose 3, which isn't an action: those run from 0 to 2"),
        (lambda _: 0.5, "chose 0.5"),
        (lambda _: np.nan, "NaN"),
        (lambda _: None, "gave None"),
        (lambda _: [0.2, 0.3, 0.5], r"an action is 1 number"),
        (lambda _: (np.array([1]), None), "the action alone"),
        (lambda _: 1 / 0, "ZeroDivisionError.*seed 0"),
        ("tests.toys:slop", "Did you mean 'slope'"),
        ("tests.toys:Quiz", "must be a function"),
        ("nowhere.py:act", "Can't run nowhere.py"),
        ("nowhere.zip", "doesn't exist"),
        ("pyproject.toml", "Load bare weights in a function"),
        (7, "Can't use a int as an agent"),
    ],
)
def test_what_is_not_an_agent_is_refused_before_it_plays(agent, message):
    with pytest.raises(ProtoxError, match=message):
        load_policy(agent, world())


def test_loading_a_function_says_that_it_samples_and_refuses_a_hidden_memory(caplog):
    load_policy(lambda _: 1, world())
    assert "WARNING" not in caplog.text
    rng, calls = np.random.default_rng(0), count()
    load_policy(lambda _: rng.integers(2), world())
    assert "so it samples" in caplog.text
    with pytest.raises(ProtoxError, match="has a memory"):
        load_policy(lambda _: next(calls) % 2, world())


def test_an_agent_far_below_the_tasks_threshold_gets_the_usual_causes():
    def cautions(agent):
        return str(protox_ray.evaluate("CartPole-v1", agent, episodes=3, workers=0)["cautions"])

    assert "far below" not in cautions("tests.toys:balance")
    assert "far below the 475.0" in cautions(lambda _: 0)
    assert "VecNormalize statistics, frame stacking" in cautions(lambda _: 0)


def test_our_own_tree_plays_as_an_agent_where_it_fits(tmp_path):
    protox_ray.fit_tree(QUIZ, slope, out=tmp_path, depth=1, **QUICK)
    assert earned(QUIZ, tmp_path) == earned(QUIZ, tmp_path / "tree.json") >= 19
    assert earned(QUIZ, tmp_path / "policy.py") == earned(QUIZ, tmp_path)
    with pytest.raises(ProtoxError, match="doesn't fit"):
        earned("CartPole-v1", tmp_path)
