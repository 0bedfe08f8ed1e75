"""A model's return beside its agent's, and what the report says of the two."""

import gymnasium
import numpy as np
import pytest

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.prototypes.measure.returns import measure_returns
from protox_ray.report.prototypes.boards import prototype_boards
from protox_ray.report.prototypes.verdict import prototype_verdict
from tests.prototypes import toys
from tests.report.test_verdict import MODEL, words


def played(model, wrappers=()):
    env = EnvSpec(id=toys.LANES, wrappers=list(wrappers))
    players = (open_agent(AgentSpec(source=policy), env) for policy in (model, toys.lane_of))
    ours, theirs = measure_returns(*players, 6, 0, map)
    return PrototypeFigures(**MODEL | ours.stored()), theirs


def test_a_copy_of_the_agent_plays_as_well_as_it():
    model, agent = played(toys.lane_of)
    assert (model.verdict, model.episodes, agent.return_mean) == ("matches", 6, toys.LENGTH)
    assert model.returns.random_return == pytest.approx(toys.LENGTH / 3, abs=4)
    assert model.returns.epsilon == pytest.approx(0.02 * (30 - model.returns.random_return))
    said = prototype_verdict(model, agent)
    assert "and plays as well as the agent (return 30" in words(said.sentence)
    assert said.cautions == []


def test_a_model_that_plays_worse_is_said_to():
    model, agent = played(lambda frame: np.int64(0))
    assert (model.verdict, model.returns.matches_agent) == ("falls short", False)
    said = prototype_verdict(model, agent)
    assert "and plays worse than the agent (return" in said.sentence
    assert "its prototypes may miss something" in said.cautions[0]
    board, *_ = prototype_boards(model, agent, None)
    assert [row.label for row in board.rows] == ["Agent", "Prototypes", "Random actions"]
    assert "the model trails by" in board.note


class OneStart(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=0)


def test_one_episode_played_six_times_counts_once():
    model, agent = played(toys.lane_of, ["tests.prototypes.measure.test_returns:OneStart"])
    assert (model.episodes, model.return_ci95, agent.episodes) == (1, None, 1)
    (caution,) = prototype_verdict(model, agent).cautions
    assert caution.startswith("All 6 test episodes repeat one episode.")
