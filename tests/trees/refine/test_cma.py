from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.spaces import features_of
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.tree import Split, joined
from protox_ray.trees.refine.cma import Genome, evolve
from protox_ray.trees.settings import TreeSettings
from tests.toys import random_tree, stump

FORCE = Quantities.unbounded(1).replace(low=[-1], high=[1])
STATES = np.random.default_rng(0).normal([0, 100], [0.01, 20], (500, 2))


def test_a_tree_survives_the_trip_through_its_genome():
    tree = random_tree(np.random.default_rng(0), 3, 2)
    genome = Genome.of(tree, STATES, tree.weights[tree.splits] != 0)
    states = np.random.default_rng(1).normal(size=(200, 2))
    assert genome.decode(genome.encode()).act(states) == pytest.approx(tree.act(states))


def test_evolution_climbs_the_return_and_keeps_actions_within_bounds():
    wanted = np.where(STATES[:, 1:] > 110, 5.0, -0.5)

    class Evaluator:
        def returns(self, trees, seeds):
            return np.array([[-abs(tree.act(STATES) - wanted).mean()] for tree in trees])

    start = replace(stump([0, 1], 95, [0.0], [0.4]), kind=leaves_for(FORCE))
    genome = Genome.of(start, STATES, np.ones((1, 2), bool))
    rng = np.random.default_rng(0)
    trees = evolve(genome, Evaluator(), [0], step_size=0.3, population=12, episodes=1, rng=rng)
    *_, last = islice(trees, 80)
    assert abs(last.act(STATES) - wanted.clip(-1, 1)).mean() < 0.03


@pytest.mark.parametrize(
    ("settings", "free"),
    [
        ({}, [2, 3, 4]),
        ({"ignore": "x[1]"}, [2, 4]),
        ({"max_terms": 2}, [2]),
    ],
)
def test_refinement_keeps_to_the_limits_and_leaves_categories_alone(settings, free):
    space = spaces.Dict(day=spaces.Discrete(2), x=spaces.Box(0, 1, (3,)))
    learner = learner_for(features_of(space), Choice.among(range(2)), TreeSettings.parse(settings))
    by_day = stump(np.eye(5)[1], 0.5, 0, 1)
    tree = joined(Split(np.eye(5)[2], 0.3), by_day, by_day.compact(1))
    genome = Genome.of(tree, np.eye(5), learner.free_weights(tree))
    moved = genome.decode(genome.encode() + 0.1)
    assert np.flatnonzero(moved.weights[0]).tolist() == free
    assert (moved.weights[1].tolist(), moved.thresholds[1]) == ([0, 1, 0, 0, 0], 0.5)
