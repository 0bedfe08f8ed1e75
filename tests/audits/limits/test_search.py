"""The search for a limit, on made-up episodes whose true limit is known."""

from collections import defaultdict

import numpy as np
import pytest

from protox_ray.audits.limits.breaking import Breaking
from protox_ray.audits.limits.search import Judge, Ladder
from protox_ray.audits.limits.trials import Sample, World
from protox_ray.audits.outcomes import Outcome

RUNGS, MOST = 24, 80
PLACES = np.arange(RUNGS)
# For each rung: the share of the lead that every episode loses, and the chance of losing it all.
SHAPES = {
    "fades": (np.minimum(0.1 * 1.4 ** (PLACES - 12.4), 1), 0 * PLACES),
    "falls": (0 * PLACES, np.minimum(0.1 * 2.0 ** (PLACES - 12.4), 1)),
    "falls now and then": (0 * PLACES, np.minimum(0.1 * 1.2 ** (PLACES - 12.4), 1)),
    "cliff": (1.0 * (PLACES > 12), 0 * PLACES),
}


def searched(loss, falls, seed):
    """The bracket, and how many changed episodes it took."""
    rng, samples = np.random.default_rng(seed), defaultdict(lambda: Sample(world=World(0)))
    rungs = [World(0, (("noise", place),)) for place in range(RUNGS)]
    ladder = Ladder(Judge(samples, Breaking((), (), MOST), lead=1), rungs)

    def fill(world, count, mean, falling=0):
        while len(samples[world].outcomes) < count:
            total = (mean + 0.02 * rng.normal()) * (rng.random() >= falling)
            samples[world].outcomes.append(Outcome(0, total, 1, "truncated"))

    fill(World(0), MOST, 1)
    fill(World(0, at_random=True), MOST, 0)
    while wanted := ladder.wanted():
        for world, count in wanted.items():
            fill(world, count, 1 - loss[rungs.index(world)], falls[rungs.index(world)])
    return ladder.bracket(), sum(len(samples[world].outcomes) for world in rungs)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_interval_holds_the_true_limit_for_a_fraction_of_a_grids_episodes(shape):
    brackets, costs = zip(*(searched(*SHAPES[shape], seed) for seed in range(20)), strict=True)
    assert sum(bracket.stands <= 12 for bracket in brackets) >= 19
    assert sum(bracket.breaks >= 13 for bracket in brackets) >= 19
    assert np.mean(costs) < RUNGS * MOST / 4


def test_a_cliff_is_found_to_the_rung():
    bracket, _ = searched(*SHAPES["cliff"], 0)
    assert (bracket.stands, bracket.breaks) == (12, 13)


def test_a_policy_that_never_breaks_stands_the_last_rung():
    bracket, _ = searched(0 * PLACES, 0 * PLACES, 0)
    assert (bracket.stands, bracket.breaks) == (RUNGS - 1, None)


def test_a_dip_on_the_way_to_a_harmless_extreme_is_the_limit():
    bracket, _ = searched(1.0 * (abs(PLACES - 11) < 4), 0 * PLACES, 0)
    assert (bracket.stands, bracket.breaks) == (7, 8)


def test_a_plateau_at_the_mark_is_never_said_to_be_stood():
    bracket, cost = searched(np.full(RUNGS, 0.099), 0 * PLACES, 0)
    assert bracket.stands == -1
    assert cost < RUNGS * MOST / 4
