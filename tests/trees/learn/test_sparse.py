"""The sparse learner, from a node's split to a copy of the agent's own rule."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray import ProtoxError
from protox_ray.agents.policy import Agent, Policy
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.observations.history import with_history
from protox_ray.envs.observations.spaces import features_of
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.copying import find_copy
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.planes import thinned
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.splits import Splitter
from protox_ray.trees.learn.tao import optimise
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Split, joined
from protox_ray.trees.search.irrelevant_features import irrelevant_among
from protox_ray.trees.settings import TreeSettings
from tests.toys import QUIZ, stump
from tests.trees.learning import grown, learner_of

RNG = np.random.default_rng
# Twelve numbers, any two of which have a correlation of 0.8.
X = 0.45 * RNG(0).normal(size=(3000, 12)) + 0.9 * RNG(1).normal(size=(3000, 1))
NUMBERS, THREE = AllowedFeatures(tuple(range(12))), Choice.among(range(3))
SHOP = features_of(spaces.Dict(day=spaces.Discrete(3), stock=spaces.Box(0, 9, (2,))))


def terms(tree):
    return sorted(np.flatnonzero(weights).tolist() for weights in tree.weights[tree.splits])


@pytest.mark.parametrize("pulls", [False, True])
def test_the_compiled_scan_finds_the_cut_that_trying_each_does(pulls):
    values, y = RNG(0).integers(12, size=(60, 1)) * 1.0, RNG(1).normal(size=(1 if pulls else 2, 60))
    y -= y.mean(axis=1, keepdims=True) * (not pulls)

    def gain(above):
        sides = (side.sum() * np.square(y[:, side].mean(axis=1)).sum() for side in (above, ~above))
        return y[0, above].sum() if pulls else sum(sides)

    cuts = [values[:, 0] > cut for cut in np.unique(values)[:-1]]
    (offer,) = Splitter.among(values, y, AllowedFeatures((0,)), pulls).simple_splits()
    best = max(map(gain, [*cuts, *(~above for above in cuts)]))
    assert (offer.gain, gain(offer.split.holds(values))) == pytest.approx((best, best), rel=1e-5)


def test_a_twin_goes_first_and_hands_over_its_weight():
    x = np.array([X[:, 0], X[:, 0], X[:, 1]])
    _, fewer = thinned(x, np.array([1.0, 2.0, -0.1, 0.0]))
    assert fewer == pytest.approx([0, 3, -0.1], abs=1e-3)


def test_a_category_is_split_by_a_set_of_its_values_and_never_summed():
    day = RNG(0).integers(7, size=3000)
    states = np.column_stack([X[:, :2], np.eye(7)[day]])
    actions = np.where(np.isin(day, (1, 5)), 2, X[:, 0] > 0)
    allowed = AllowedFeatures((0, 1), (tuple(range(2, 9)),))
    tree = grown(Samples(states, actions), THREE, 2, "sparse", allowed)
    assert terms(tree) == [[0], [3, 7]]


@pytest.mark.parametrize("learner", ["sparse", "opct", "cart"])
def test_no_learner_reads_what_is_not_allowed(learner):
    samples = Samples(X, (X[:, 4] > 0).astype(int))
    tree = grown(samples, THREE, 3, learner, NUMBERS.without({4}))
    assert not tree.weights[:, 4].any()
    assert fidelity(tree, samples) > 0.8  # from its correlates


def test_no_split_has_more_terms_than_allowed_at_any_stage():
    samples = Samples(X, (X[:, :6].sum(axis=1) > X[:, 6:].sum(axis=1)).astype(int))
    short = replace(NUMBERS, max_terms=3)
    first = grown(samples, THREE, 3, "sparse", short, number=3)
    trees = [first, *learner_of(samples, THREE, short).pruned(first, samples, RNG(0))]
    assert len(trees) > 1
    assert max(len(read) for tree in trees for read in terms(tree)) == 3


def test_optimising_mends_a_split_and_drops_what_only_patched_it():
    samples = Samples(X, (X[:, 2] - 0.5 * X[:, 7] > 0.1).astype(int))
    wrong = Split(np.eye(12)[2] + 0.1 * np.eye(12)[9], 0.0)
    start = joined(wrong, stump(np.eye(12)[7], -2.5, 1, 0), stump(np.eye(12)[7], 2.5, 1, 0))
    tree = optimise(start, samples, NUMBERS, 0.01, RNG(0), passes=5)
    assert (terms(tree), fidelity(tree, samples)) == ([[2, 7]], pytest.approx(1, abs=1e-3))


def test_a_planted_rule_comes_back_on_its_own_features_with_its_own_numbers():
    actions = np.where(X[:, 3] > 0.5, 0, 1 + (X[:, 5] - X[:, 8] > 0.2))
    tree = find_copy(Samples(X, actions), THREE, NUMBERS, 10, RNG(0))
    assert terms(tree) == [[3], [5, 8]]
    assert sorted(abs(tree.thresholds[tree.splits])) == [0.2, 0.5]


def test_a_curved_boundary_has_no_copy():
    actions = (np.square(X[:, :4] - X[:, 4:8]).sum(axis=1) > 1.4).astype(int)
    assert find_copy(Samples(X, actions), THREE, NUMBERS, 10, RNG(0)) is None


def test_a_tree_that_lacks_a_rare_action_is_no_copy():
    actions = (X[:, 0] > 0).astype(int)
    actions[:3] = 2  # one state in a thousand, and no split can tell them
    assert (
        find_copy(Samples(np.sign(X[:, :1]), actions), THREE, AllowedFeatures((0,)), 3, RNG(0))
        is None
    )


class Wary(Policy):
    """Follows the first number, but for the rare states in which the third is high."""

    def act(self, states, masks=None):
        return ((states[:, 0] > 0) & (states[:, 2] < 2.8)).astype(int)


def test_a_twin_is_irrelevant_and_a_feature_that_seldom_matters_is_not():
    states, agent = X[:, [0, 0, 1]], Agent(Wary(), inspect_env(EnvSpec(id=QUIZ)), None)
    samples, suspects = Samples(states, Wary().act(states)), [(0,), (1,), (2,)]
    assert 0 < (states[:, 2] >= 2.8).sum() < 15
    assert irrelevant_among(suspects, agent, samples, RNG(0)) == ((1,),)
    assert irrelevant_among(suspects, replace(agent, is_stochastic=True), samples, RNG(0)) == ()


@pytest.mark.parametrize(
    ("ignore", "left"),
    [("day", [3, 4]), ("stock", [0, 1, 2]), ("stock[1], day=2", [0, 1, 3])],
)
def test_a_name_to_ignore_covers_a_feature_a_category_or_a_part(ignore, left):
    settings = TreeSettings.parse({"ignore": ignore})
    assert AllowedFeatures.of(SHOP, settings).columns == left
    assert AllowedFeatures.of(with_history(SHOP, 1), settings).columns == [
        *left,
        *(c + 5 for c in left),
    ]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"ignore": "stok"}, "no feature 'stok'.*stock"),
        ({"ignore": "day,stock"}, "leaves no feature"),
        ({"learner": "opct", "max_terms": 2}, "can't keep to --max-terms"),
        ({"learner": "sprase"}, "no learner 'sprase'.*sparse"),
        ({"depth": 4, "max_depth": 3}, "over max_depth=3"),
    ],
)
def test_limits_that_cannot_hold_are_refused(settings, fault):
    with pytest.raises(ProtoxError, match=fault):
        learner_for(SHOP, THREE, TreeSettings.parse(settings))
