import numpy as np
import pytest

from protox_ray.prototypes.explain.evidence import contenders, reasoning


def test_the_prototype_that_decides_is_spelt_out_however_unlike_the_state_it_is():
    similarities = np.array([0.9, 0.8, 0.7, 0.2, 0.1])
    weights = np.array([[0, 1.0], [0, 0.5], [0, 0.5], [0.1, 0], [20, 0]])
    sums = reasoning(similarities, weights, contenders(similarities @ weights))
    assert [term["index"] for term in sums["deciding"]] == [4, 3, 0]
    assert sums["others"] == [2, 1]
    assert sums["total"] == pytest.approx([2.02, 1.65])


@pytest.mark.parametrize("seed", range(20))
def test_the_prototypes_spelt_out_always_favour_the_chosen_action(seed):
    rng = np.random.default_rng(seed)
    similarities, weights = rng.random(12), rng.normal(size=(12, 4))
    sums = reasoning(similarities, weights, contenders(similarities @ weights))
    shown = np.sum([term["evidence"] for term in sums["deciding"]], axis=0)
    assert shown[0] > shown[1]
    assert shown + sums["rest"] == pytest.approx(sums["total"], abs=1e-4)
