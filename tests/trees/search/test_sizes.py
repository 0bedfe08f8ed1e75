import weakref
from dataclasses import replace

import numpy as np
import pytest

from protox_ray.envs.actions import Quantities
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial, simplest_first
from tests.trees.learning import learner_of

NINE_FEATURES = Samples(np.zeros((1, 9)), np.zeros((1, 2)))


def searched(score, slack=None, **settings):
    """The sizes tried, and the one chosen. A score of 1 matches the agent."""
    search = SizeSearch(learner_of(NINE_FEATURES, Quantities.unbounded(2), **settings), slack)
    while size := search.next_size():
        scored = Scored(None, np.array([score(size)]))
        search = search.with_trial(SizeTrial(size, scored, scored.mean >= 1, NINE_FEATURES))
    return [trial.size for trial in search.trials], search.chosen.size


def test_sizes_double_until_one_matches_and_then_shrink_until_one_does_not():
    assert searched(lambda size: size / 100, leaves="linear") == ([20, 40, 80, 160, 112], 112)


def test_a_size_that_was_given_is_tried_though_one_map_matches():
    assert searched(lambda size: size, leaves="linear", max_parameters=90) == ([20, 90], 90)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 2, 3, 4]),
        ({"depth": 6}, [6]),
        ({"max_depth": 2}, [1, 2]),
        ({"max_parameters": 10}, [1, 2, 3]),
    ],
)
def test_depths_rise_until_one_matches_or_a_limit_is_met(settings, expected):
    assert searched(lambda depth: depth / 4, **settings) == (expected, expected[-1])


def test_on_fidelity_the_search_outlasts_a_plateau_and_keeps_the_least_that_is_as_good():
    scores = [0.5, 0.5, 0.5, 0.9, 0.905, 0.905, 0.905, 0.99]
    assert searched(lambda depth: scores[depth - 1], 0.01) == ([1, 2, 3, 4, 5, 6, 7], 4)


def test_a_search_with_longer_splits_doesnt_keep_the_samples_of_each_round(monkeypatch):
    actions, alive, counts = Quantities.unbounded(2), weakref.WeakValueDictionary(), []
    learner = learner_of(NINE_FEATURES, actions, leaves="linear", max_parameters=20)
    monkeypatch.setattr(type(learner), "wider", lambda self, _: replace(self))

    def attempts(search, size):
        for _ in range(10):
            alive[len(counts)] = samples = replace(NINE_FEATURES)
            counts.append(len(alive))
            trial = SizeTrial(size, Scored(None, np.zeros(2)), False, samples)
            yield replace(search, unfinished=trial)
        yield search.with_trial(trial)

    for _ in simplest_first(SizeSearch(learner), attempts):
        pass
    assert len(counts) == 20
    assert max(counts) <= 3


STEADY = np.full(40, 80.0)


def with_falls(returns, count):
    return np.concatenate([np.zeros(count), returns[count:]])


@pytest.mark.parametrize(
    ("rival", "margin", "is_kept"),
    [
        (STEADY + 1, np.inf, True),
        (with_falls(STEADY + 10, 3), 2, True),
        (with_falls(STEADY + 10, 3), 5, False),
        (with_falls(STEADY + 10, 3), np.inf, False),
        (with_falls(STEADY + 10, 6), 0, False),
    ],
    ids=["sure", "hidden by falls", "slight", "no margin", "lost in falls"],
)
def test_a_harder_tree_earns_its_place_by_a_sure_or_a_large_gain(rival, margin, is_kept):
    ours, theirs = (SizeTrial(1, Scored(None, r), False, NINE_FEATURES) for r in (STEADY, rival))
    search = SizeSearch(learner_of(NINE_FEATURES, Quantities.unbounded(2))).with_trial(ours)
    assert search.is_beaten_by(theirs, margin) == is_kept
