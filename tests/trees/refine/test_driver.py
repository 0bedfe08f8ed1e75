"""Which of an optimiser's trees refinement keeps."""

from types import SimpleNamespace

import numpy as np
import pytest

from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.selection import Selection
from tests.toys import stump

LUCK = np.random.default_rng(0).normal(0, 5, (2, 100))
FALLS_THRICE = np.where(np.arange(100) % 40 == 7, 20.0, 104.0)


@pytest.mark.parametrize(
    ("returns", "kept"),
    [
        ([np.full(100, 100.0), FALLS_THRICE], 1),  # though the second has the higher mean
        ([95.2 + LUCK[0] - LUCK[0].mean(), 95 + LUCK[1] - LUCK[1].mean()], 2),  # within luck
        ([98 + LUCK[0], 95 + LUCK[1]], 1),
        ([80 + LUCK[0], 85 + LUCK[1]], 0),
    ],
)
def test_the_last_tree_is_kept_unless_it_falls_more_or_is_clearly_worse(returns, kept):
    trees = [stump([1], cut, 0, 1) for cut in range(3)]
    earned = dict(zip(trees, [np.full(100, 90.0), *returns], strict=True))
    runner = SimpleNamespace(
        steps=0, returns=lambda field, seeds: np.array([earned[t][list(seeds)] for t in field])
    )
    agent = SimpleNamespace(final_returns=np.full(9, 100), lead=100, outlier_mark=50, length=1)
    free = FidelityConstraint(Samples(np.zeros((1, 1)), np.zeros(1)))
    origin, selection = Scored(trees[0], earned[trees[0]]), Selection(runner, agent, range(100), 0)
    *_, last = Refinement(origin, selection, free, 1000).run([lambda _: trees[1:]])
    assert last.tree is trees[kept]
