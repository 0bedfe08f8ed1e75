"""Refinement that changes a tree's shape: each kind of edit, the limits, resuming, and workers."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.model.tree import Split, joined
from protox_ray.trees.refine import reshaping
from protox_ray.trees.refine.edits import Evidence, edits
from protox_ray.trees.refine.noisy_tree import NoisyTree, leaf_holding
from protox_ray.trees.search.race import Scored
from tests.toys import QUICK, QUIZ, Quiz, corner, slope, stump

CORNER = {"id": QUIZ, "args": {"rule": "corner"}}
REFINED = QUICK | {"refine": True, "refine_steps": 30_000}
POINTS = np.random.default_rng(0).uniform(-1, 1, (4000, 3))
RIGHT = np.array([corner(point) for point in POINTS])
BY_X, BY_Y = stump([1, 0, 0], -0.3, 0, 1), stump([0, 1, 0], -0.3, 0, 1)
NO = leaf_holding(0, BY_X)


def half_of_corner(point):
    """It earns 15 of 20, and never looks at the second number."""
    return int(point[0] > -0.3)


class Chase(gymnasium.Env):
    """A heavy cart pays for moving and for being off its mark. An action may stick for a step."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._gap, self._speed, self._push = self.np_random.normal(), 0.0, 0
        return self._look(), {}

    def step(self, action):
        self._push = self._push if self.np_random.random() < 0.25 else int(action) - 1
        self._speed = 0.8 * self._speed + 0.1 * self._push
        self._gap = np.clip(self._gap + self._speed + self.np_random.normal(0, 0.03), -3, 3)
        return self._look(), -abs(self._gap) - 0.1 * abs(self._push), False, False, {}

    def _look(self):
        return np.array([self._gap, self._speed, self.np_random.normal()], np.float32)


gymnasium.register("Chase-v0", Chase, max_episode_steps=100)


def refined_in(folder):
    return protox_ray.load_tree(Path(folder, "refined"))._model.tree


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    out = tmp_path_factory.mktemp("grown")
    return protox_ray.fit_tree(CORNER, half_of_corner, out=out, **REFINED)


@pytest.mark.parametrize(
    ("tree", "leaves"),
    [
        (BY_X, 3),  # a split is missing
        (joined(Split(np.eye(3)[0], -0.3), leaf_holding(1, NO), BY_Y), 3),  # a leaf is wrong
        (joined(Split(np.eye(3)[2], 0.0), NO, BY_Y), 3),  # a split reads the wrong feature
        (joined(Split(np.eye(3)[2], 0.5), joined(BY_X.split_at(0), NO, BY_Y), NO), 3),  # one harms
    ],
)
def test_the_surest_edit_is_the_one_that_mends_the_tree(tree, leaves):
    taken = np.random.default_rng(1).integers(2, size=len(POINTS))
    credits = ((taken == RIGHT) - 0.5)[:, None] * (np.eye(2)[taken] - 0.5)
    found = edits(tree, Evidence(POINTS, None, taken, credits), AllowedFeatures((0, 1, 2)))
    best = max(found, key=lambda edit: (edit.z, -len(edit.tree))).tree
    assert (best.act(POINTS) == RIGHT).mean() > 0.99 > (tree.act(POINTS) == RIGHT).mean()
    assert len(best.leaves) == leaves


@pytest.mark.parametrize(("earned", "is_start"), [(-4.0, True), (-6.5, True), (-9.0, False)])
def test_a_stump_that_is_nearly_as_good_is_the_start(earned, is_start):
    large = Scored(joined(BY_X.split_at(0), NO, BY_Y), np.array([-2.0]))
    selection = SimpleNamespace(reference=SimpleNamespace(lead=20.0))
    so_far = SimpleNamespace(
        best=large, latest=Scored(BY_X, np.array([earned])), selection=selection
    )
    assert reshaping.starting_tree(so_far) is (BY_X if is_start else large.tree)


def test_exploring_keeps_to_the_guards():
    def never_one_on_the_right(leaf):
        return joined(Split(np.eye(3)[0], 0.0), leaf, NO)

    noisy = NoisyTree(NO, np.zeros(1), np.ones(2), never_one_on_the_right).start_from(range(300))
    acted, right = noisy.act(POINTS[:300]), POINTS[:300, 0] > 0
    assert acted[~right].any()
    assert not acted[right].any()


def test_a_tree_grows_a_split_on_what_its_agent_never_reads(grown):
    assert (grown["tree"]["leaves"], grown["refined"]["leaves"]) == (2, 3)
    assert (refined_in(grown.folder).act(POINTS) == RIGHT).mean() > 0.95


@pytest.mark.slow
def test_a_split_takes_in_a_term_and_a_third_action_under_sticky_actions(tmp_path):
    def bang_bang(state):
        return 2 * int(state[0] < 0)

    settings = REFINED | {"refine_steps": 120_000}
    found = protox_ray.fit_tree(f"{__name__}:Chase-v0", bang_bang, out=tmp_path, **settings)
    tree = refined_in(tmp_path)
    assert tree.reads[:2].all()
    assert set(tree.values[tree.leaves, 0]) == {0, 1, 2}
    assert found["refined"]["return_mean"] > 0.6 * found["agent"]["return_mean"]  # both are losses


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ({"max_leaves": 2}, lambda tree: len(tree.leaves) <= 2),
        ({"depth": 1}, lambda tree: tree.depth <= 1),
        ({"max_parameters": 5}, lambda tree: tree.parameters <= 5),
        ({"max_terms": 1}, lambda tree: np.count_nonzero(tree.weights, axis=1).max() == 1),
        ({"ignore": "x[1]"}, lambda tree: not tree.reads[1]),
        ({"min_fidelity": 0.9}, lambda tree: (tree.act(POINTS) == BY_X.act(POINTS)).mean() > 0.89),
    ],
)
def test_the_shape_keeps_to_each_limit(tmp_path, limit, holds):
    protox_ray.fit_tree(CORNER, half_of_corner, out=tmp_path, **REFINED | limit)
    assert holds(refined_in(tmp_path))


@pytest.mark.slow
def test_a_tree_that_is_right_does_not_grow(tmp_path):
    assert protox_ray.fit_tree(QUIZ, slope, out=tmp_path, **REFINED)["refined"]["leaves"] == 2


@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_same_shape(grown, tmp_path, monkeypatch):
    def stage(*given, stage=reshaping._stage):
        if given[3] == 3:
            raise KeyboardInterrupt
        return stage(*given)

    with monkeypatch.context() as patch:
        patch.setattr(reshaping, "_stage", stage)
        with pytest.raises(KeyboardInterrupt):
            protox_ray.fit_tree(CORNER, half_of_corner, out=tmp_path, **REFINED)
    before = Quiz.steps_taken
    again = protox_ray.fit_tree(CORNER, half_of_corner, out=tmp_path, **REFINED)
    assert Quiz.steps_taken - before < again["search"]["env_steps"] - 14_000
    assert (again["refined"], again["search"]) == (grown["refined"], grown["search"])


@pytest.mark.slow
def test_two_workers_give_the_same_shape_as_none(grown, tmp_path):
    found = protox_ray.fit_tree(CORNER, half_of_corner, out=tmp_path, **REFINED | {"workers": 2})
    assert (found["refined"], found["search"]) == (grown["refined"], grown["search"])
