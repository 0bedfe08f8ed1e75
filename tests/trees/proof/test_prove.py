"""Proofs, against cases worked by hand and against Z3."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.actions import Quantities
from protox_ray.envs.observations.history import with_history
from protox_ray.envs.observations.spaces import features_of
from protox_ray.errors import ProtoxError
from protox_ray.requirements import Names, read_rule
from protox_ray.trees.export import to_python
from protox_ray.trees.model.digits import past_float32
from protox_ray.trees.model.leaves import ChoiceLeaves, LinearLeaves, RankedLeaves
from protox_ray.trees.model.tree import Split, joined
from protox_ray.trees.proof import prove
from tests.trees.proof.random_cases import ONE, leaf, random_case, z3_finds_a_breach

STAY, LEFT, RIGHT = range(3)
# These break their rules only where a feature is a third or a sixth, which no float is.
ONLY_AT_THIRDS = (141, 650, 766)


def names_of(actions=ONE, **parts):
    features = features_of(spaces.Dict(parts))
    narrow = {i for i, f in enumerate(features) if parts[f.path[0]].dtype == np.float32}
    return Names(features, actions, frozenset(narrow), float32_actions=True)


def stump(weights, threshold, below=STAY, above=RIGHT, kind=ChoiceLeaves(ONE)):  # noqa: B008
    leaves = (leaf(kind, row, len(weights)) for row in (below, above))
    return joined(Split(np.array(weights, float), threshold), *leaves)


def proof_of(tree, text, names, **errors):
    return prove(tree, read_rule(text, names), names, errors)


def breaks_in_policy_py(case, proof):
    """By the exported file, and by the rule as Python itself reads it."""
    exported = {}
    exec(to_python(case.named), exported)

    def observation(state):
        numbers = dict(zip("nxyz", state[3:], strict=True))
        return numbers | {"day": state[:3].index(1)}

    true, read = (
        observation(proof.counterexample),
        observation(proof.read_as or proof.counterexample),
    )
    for name, part in case.space.items():
        assert part.contains(np.array(true[name], part.dtype))
        assert np.array(true[name], part.dtype).item() == true[name]
        assert abs(read[name] - true[name]) <= case.errors.get(name, 0)
    action = exported["act"](read, *[proof.mask] * case.named.masked)
    known = true | {"action": action, "u": np.ravel(action)[0], "v": np.ravel(action)[-1]}
    known |= {f"day{day}": true["day"] == day for day in range(3)}
    kind, text = case.rule.replace("`day=", "day").replace("`", "").split(" ", 1)
    return eval(text, known) == (kind == "never")


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1000), marks=pytest.mark.slow)]
)
def test_random_trees_and_rules_get_the_answer_of_z3(seeds):
    statuses = []
    for seed in seeds:
        case = random_case(seed)
        proof = prove(case.tree, read_rule(case.rule, case.names), case.names, case.errors)
        statuses.append(proof.status)
        assert (proof.status == "proved") != z3_finds_a_breach(case), case
        assert proof.status != "refuted" or breaks_in_policy_py(case, proof), case
        assert proof.status != "unproved" or seed in ONLY_AT_THIRDS, case
    assert 0.25 < statuses.count("proved") / len(statuses) < 0.75


@pytest.mark.parametrize(
    ("dtype", "threshold", "test", "status"),
    [
        (np.float64, 0.1, "soc <= 0.1", "proved"),
        (np.float64, np.nextafter(0.1, 0), "soc < 0.1", "proved"),
        (np.float64, np.nextafter(0.1, 0), "soc <= 0.1", "refuted"),
        (np.float32, 0.1, "soc < 0.1", "proved"),
        (np.float32, 0.1, "soc <= 0.1", "refuted"),  # a float32 0.1 is over the double 0.1
        (np.float32, past_float32(0.1), "soc <= 0.1", "proved"),
        (np.float32, 0.099999995, "soc < 0.1", "proved"),  # no float32 lies between them
        (np.float64, 0.099999995, "soc < 0.1", "refuted"),
        (np.float32, -1, "soc < 0", "proved"),  # by the space's bounds
    ],
)
def test_a_threshold_is_taken_in_the_precision_of_its_feature(dtype, threshold, test, status):
    names = names_of(soc=spaces.Box(0, 1, (), dtype))
    assert (
        proof_of(stump([1], threshold), f"never {test} and action == right", names).status == status
    )


def test_a_count_that_rounding_sends_the_other_way_is_found():
    # Exactly, ten times the float 0.1 is over 1. A computer makes it 1.
    names = names_of(a=spaces.Box(0, 20, (), int), b=spaces.Box(0, 20, (), int))
    for weights, test in [([0.1, 0], "a >= 10"), ([0.1, 0.1], "a + b >= 10")]:
        proof = proof_of(stump(weights, 1), f"never {test} and action == stay", names)
        assert proof.status == "refuted"
        assert sum(proof.counterexample) == 10


def test_a_proof_with_no_room_for_rounding_says_so():
    names = names_of(x=spaces.Box(-5, 5, ()), y=spaces.Box(-5, 5, ()))
    for x, cautions in [(1, 1), (1.5, 0)]:
        proof = proof_of(stump([1, 1], 1), f"never x >= {x} and y > 0 and action == stay", names)
        assert (proof.status, len(proof.cautions)) == ("proved", cautions)


def test_an_error_in_a_reading_needs_a_margin_in_every_step_of_the_history():
    now = names_of(soc=spaces.Box(0, 1, ()))
    names = Names(with_history(now.features, 1), ONE, frozenset({0, 1}))
    for weights, name in [([1, 0], "soc"), ([0, 1], "soc[t-1]")]:
        rule = f"never {name} < 0.1 and action == right"
        assert proof_of(stump(weights, 0.13), rule, names, soc=0.03).status == "proved"
        proof = proof_of(stump(weights, 0.12), rule, names, soc=0.03)
        true, read = (np.dot(state, weights) for state in (proof.counterexample, proof.read_as))
        assert true < 0.1
        assert 0.12 < read <= true + 0.03
    with pytest.raises(ProtoxError, match="Did you mean soc"):
        proof_of(stump([1, 0], 0.12), rule, names, sco=0.03)


def test_a_mask_in_the_observation_is_the_one_that_the_tree_obeys():
    names, kind = names_of(action_mask=spaces.MultiBinary(3)), RankedLeaves(ONE)
    tree = leaf(kind, [LEFT, RIGHT, STAY], 3)
    assert proof_of(tree, "never action_mask[1] and action == right", names).status == "proved"
    assert proof_of(tree, "never action == right", names).counterexample == [1, 0, 1]
    tree = leaf(kind, kind.row_of([[LEFT, STAY]]), 3)
    assert proof_of(tree, "never action == right", names).status == "proved"


def test_clipping_keeps_a_rule_at_the_bound_of_a_float32_action():
    bound = float(np.float32(0.4))
    push = Quantities(names=("push",), low=(-bound,), high=(bound,))
    names = names_of(push, x=spaces.Box(-np.inf, np.inf, ()))
    tree = leaf(LinearLeaves(push, 1), [3, 0], 1)
    assert proof_of(tree, "always abs(push) <= 0.4", names).status == "proved"
    assert proof_of(tree, "always abs(push) < 0.4", names).status == "refuted"
    assert proof_of(tree, "never x > 1 and push > x / 2", names).status == "proved"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("never x * x > 2", "product"),
        ("never x < 2 and reward > 0", "reward is neither a feature nor an action"),
        ("eventually x < 2", "whole episodes"),
        ("return > 0", "whole episodes"),
    ],
)
def test_what_is_not_about_one_linear_step_is_not_proved(text, reason):
    proof = proof_of(stump([1], 0), text, names_of(x=spaces.Box(0, 1, ())))
    assert proof.status == "unproved"
    assert reason in proof.sentence


def test_a_quantity_that_the_environment_rounds_is_not_proved():
    count = Quantities(names=("order",), low=(0,), high=(1000,))
    names = replace(names_of(count, x=spaces.Box(0, 1, ())), rounded_actions=True)
    tree = leaf(LinearLeaves(count, 1), [0, 2.6], 1)
    assert proof_of(tree, "always order <= 2.6", names).status == "unproved"


def test_whole_numbers_with_no_bounds_do_not_make_the_search_endless():
    names = names_of(**{name: spaces.Box(-np.inf, np.inf, (), int) for name in "abc"})
    proof = proof_of(stump([1, -2, 0], 0), "never a == 2 * b and a == 2 * c + 1", names)
    assert proof.status != "refuted"
