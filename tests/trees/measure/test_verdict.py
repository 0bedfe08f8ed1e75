"""A lead that may be only an insurance premium that the tree doesn't pay."""

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray.rollouts.verdict import saves_a_premium
from tests.distributed.toys import TREE
from tests.trees.worlds import Road, drive

AGENT = np.full(100, 9.5)


@pytest.mark.parametrize(
    ("lead", "starts", "saves"),
    [
        ([0.5, 0] * 50, 100, True),
        ([0.5, 0] * 50, 100_000, False),
        ([3, 3, 3, -1] * 25, 100, False),  # another way of playing, and a better one
        ([0] * 100, 100, False),
    ],
)
def test_only_a_steady_lead_in_too_few_starts_counts(lead, starts, saves):
    assert saves_a_premium(AGENT + lead, AGENT, starts) == saves


class Toll(Road):
    """Braking costs half a point, and nothing ever comes of not braking."""

    def step(self, action):
        reward = 0.5 if action == 2 else float(action == (self._seen[0] > 0))
        return self._look(), reward, False, False, {}


def test_a_tree_that_gains_by_dropping_an_action_isnt_said_to_match(tmp_path):
    env = gymnasium.wrappers.TimeLimit(Toll(danger=0.1), 10)
    result = protox_ray.fit_tree(env, drive, out=tmp_path, depth=1, workers=0, **TREE)
    assert result["tree"]["return_mean"] > result["agent"]["return_mean"]
    assert (result["tree"]["verdict"], result["tree"]["matches_agent"]) == ("falls short", False)
    assert any("may insure against a disaster" in caution for caution in result["cautions"])


def test_an_action_that_the_test_hardly_met_is_a_caution(tmp_path):
    env = gymnasium.wrappers.TimeLimit(Road(danger=0.005), 10)
    small = TREE | {"samples": 4000, "test_episodes": 200}
    result = protox_ray.fit_tree(env, drive, out=tmp_path, depth=2, workers=0, **small)
    assert any(c.startswith("The test says little about “action 2”") for c in result["cautions"])
