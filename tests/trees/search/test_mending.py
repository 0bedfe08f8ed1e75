import numpy as np
import pytest

from protox_ray.agents.functions import load_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.mending import HardCases, mend
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import Reference, final_seeds, training_episodes
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import SizeTrial
from protox_ray.trees.settings import TreeSettings
from tests.toys import stump
from tests.trees.worlds import ROAD, drive

SETTINGS = TreeSettings(samples=600, rounds=0, candidates=3, select_episodes=8, test_episodes=200)
NEVER_BRAKES = stump([1, 0], 0, 0, 1)
SIDES = np.linspace(-1, 1, 1000)
CALM = Samples(np.column_stack([SIDES, 0 * SIDES]), (SIDES > 0).astype(int))


@pytest.fixture(scope="module")
def search():
    agent = load_function(AgentSpec(source=drive), EnvSpec(id=ROAD, args={"danger": 0.003}))
    runner, learner = Runner(agent.interface, map, StepBudget()), planned(agent, SETTINGS)
    training = training_episodes(agent.policy, runner, 0, SETTINGS.samples)
    reference = Reference.play(agent.policy, runner, training, SETTINGS, 0)
    selection = Selection(runner, reference, final_seeds(runner, 0, SETTINGS, 200), 0)
    return Dagger(agent, learner, reference.visited, runner, 0), selection


def test_the_mistakes_of_failing_episodes_come_back_many_times_over(search):
    dagger, selection = search
    failing = selection.failures(selection.best_of([NEVER_BRAKES]))
    cases = HardCases(CALM).after(NEVER_BRAKES, failing, dagger)
    assert cases.seeds == tuple(failing) != ()
    assert cases.samples.actions[1000:].tolist() == [2] * 30


def test_a_mended_tree_fails_less_on_starts_that_mending_never_saw(search):
    dagger, selection = search
    before = selection.best_of([NEVER_BRAKES])
    *_, after = mend(before, SizeTrial(2, before, False, CALM), dagger, selection, attempts=2)
    returns = dagger.evaluator.returns([before.tree, after.tree], range(300))
    crashes_before, crashes_after = (returns < 0).sum(axis=1)
    assert crashes_before > 3 > crashes_after == 0
