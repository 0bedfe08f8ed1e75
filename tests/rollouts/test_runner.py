import gymnasium
import numpy as np
import pytest

from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import OutOfStepsError, Runner, StepBudget
from tests.toys import QUIZ, Quiz, stump

LEAN = stump([0, 0, 1, 0], 0, 0, 1)


def runner(env, limit=None, workers=map):
    return Runner(inspect_env(EnvSpec.parse(env)), workers, StepBudget(limit))


def plain_return(seed):
    env, total, over = gymnasium.make("CartPole-v1"), 0, False
    state, _ = env.reset(seed=seed)
    while not over:
        state, reward, over, _, _ = env.step(int(state[2] > 0))
        total += reward
    return total


def test_episodes_played_side_by_side_earn_what_they_earn_in_plain_gymnasium():
    (returns,) = runner("CartPole-v1").returns([LEAN], range(23))
    assert returns.tolist() == [plain_return(seed) for seed in range(23)]


def test_the_order_in_which_workers_play_changes_nothing():
    def backwards(function, tasks):
        return [function(task) for task in tasks[::-1]][::-1]

    one, other = (
        runner("CartPole-v1", workers=w).returns([LEAN, None], range(25)) for w in (map, backwards)
    )
    assert np.array_equal(one, other)


def test_no_episode_starts_that_could_overrun_the_budget():
    limited, before = runner(QUIZ, limit=70), Quiz.steps_taken
    with pytest.raises(OutOfStepsError):
        limited.returns([None], range(10))
    assert limited.steps == Quiz.steps_taken - before == 60


class Faulty(gymnasium.Wrapper):
    def __init__(self, env, fault):
        super().__init__(env)
        self._fault = fault

    def reset(self, *, seed=None, options=None):
        self._steps_left = 3 if seed == 7 else np.inf
        return self.env.reset(seed=seed)

    def step(self, action):
        state, reward, *rest = self.env.step(action)
        self._steps_left -= 1
        if self._steps_left:
            return state, reward, *rest
        spoilt = {"state": (state * np.nan, 0), "shape": (state[:2], 0), "reward": (state, np.inf)}
        return *spoilt[self._fault], *rest


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", r"raised KeyError\('crash'\) at step 2"),
        ("reward", "the reward inf at step 2"),
        ("state", "NaN or infinity at step 3"),
        ("shape", r"shape \(2,\).* at step 3"),
    ],
)
def test_a_fault_in_an_episode_is_reported_with_its_step_and_seed(fault, message):
    wrapper = {"name": f"{__name__}:Faulty", "args": {"fault": fault}}
    with pytest.raises(ProtoxError, match=f"{message} of the episode with seed 7"):
        runner({"id": QUIZ, "wrappers": [wrapper]}).returns([None], range(10))
