"""Shields on random trees and rules, judged by Z3 and by the rules' own judge."""

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.agents.policy import Decision
from protox_ray.envs.actions import Quantities
from protox_ray.errors import ProtoxError
from protox_ray.requirements import Steps, read_rule
from protox_ray.trees.enforce.building import shield_for
from protox_ray.trees.model.leaves import LinearLeaves
from tests.trees.proof.random_cases import leaf, random_case, z3_finds_a_breach
from tests.trees.proof.test_prove import names_of, stump


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 200), marks=pytest.mark.slow)])
def test_a_guarded_tree_keeps_its_rule_and_is_otherwise_unchanged(seeds):
    enforced = 0
    for seed in seeds:
        case = random_case(seed)
        rule, tree = read_rule(case.rule, case.names), case.tree
        try:
            shield = shield_for([rule], case.names, case.errors)
        except ProtoxError:
            continue
        if shield.needs_linear_leaves and not tree.kind.reads_state:
            continue
        guarded = shield.enforced(tree).tree
        assert not z3_finds_a_breach(case._replace(tree=guarded)), seed
        case.space.seed(seed)
        states = np.array([spaces.flatten(case.space, case.space.sample()) for _ in range(100)])
        before, after = tree.act(states), guarded.act(states)
        np.testing.assert_array_equal(after, shield.on(tree).act(states))
        taught = shield.corrected(states, None, Decision(before)).actions
        assert not rule.decides(Steps(np.zeros(100), states, actions=taught)).any(), seed
        if tree.kind.actions.discrete and not case.errors and not case.named.masked:
            kept = ~rule.decides(Steps(np.zeros(100), states, actions=before))
            np.testing.assert_array_equal(after[kept], before[kept])
        enforced += 1
    assert enforced > 0.7 * len(seeds)


def test_rules_whose_borders_meet_exactly_do_not_contradict_each_other():
    names = names_of(x=spaces.Box(-1, 1, ()), y=spaces.Box(-1, 1, ()))
    texts = [
        "never 0.1 * x + y < 0.3 and action != left",
        "never 0.1 * x + y >= 0.3 and action != right",
    ]
    shield = shield_for([read_rule(text, names) for text in texts], names, {})
    tree = shield.enforced(stump([1, 0], 0)).tree
    assert tree.act(np.array([[0, 0.29], [0, 0.3]])).tolist() == [1, 2]


def test_the_agent_takes_its_best_allowed_action_and_the_guards_follow_it():
    names = names_of(x=spaces.Box(-1, 1, ()))
    shield = shield_for([read_rule("never x < 0 and action == right", names)], names, {})
    states, scores = (
        np.array([[-1.0], [-1], [-1], [1]]),
        np.array([[1, 0, 2], [1, 0, 2], [0, 1, 2], [0, 1, 2]]),
    )
    wanted = Decision(np.full(4, 2), scores)
    assert shield.corrected(states, None, wanted).actions.tolist() == [0, 0, 1, 2]
    always_right = stump([1], 0.5, below=2)
    assert shield.on(always_right).act(states[:1]) == 1  # the nearest
    shield.prefer(states, None, wanted)
    assert shield.on(always_right).act(states[:1]) == 0


def test_a_controller_is_projected_onto_a_rule_that_ties_parts_and_features():
    pushes = Quantities(names=("u", "v"), low=(-1, -1), high=(1, 1))
    names = names_of(pushes, x=spaces.Box(0, 1, ()))
    shield = shield_for([read_rule("always u + v <= x", names)], names, {})
    tree = shield.enforced(leaf(LinearLeaves(pushes, 1), [0, 0.6, 0, 0.2], 1)).tree
    states = np.array([[0.0], [0.4], [0.9]])
    wanted = [[0.2, -0.2], [0.4, 0], [0.6, 0.2]]
    np.testing.assert_allclose(tree.act(states), wanted, atol=1e-5)
    corrected = shield.corrected(states, None, Decision(np.tile([0.6, 0.2], (3, 1))))
    np.testing.assert_allclose(corrected.actions, wanted, atol=1e-5)


def test_a_border_that_is_worked_out_leaves_room_for_rounding():
    push = Quantities(names=("push",), low=(-0.8,), high=(0.8,))
    names = names_of(push, x=spaces.Box(0, 1, (), np.float64))
    rule = read_rule("always push <= 1.2 - x", names)
    tree = shield_for([rule], names, {}).enforced(leaf(LinearLeaves(push, 1), [0, 5], 1)).tree
    states = 0.4 + np.linspace(-1e-8, 1e-8, 21)[:, None]
    taken = tree.act(states).astype(np.float32)  # as the environment gets it
    assert not rule.decides(Steps(np.zeros(21), states, actions=taken)).any()
