"""Each kind of action: what it accepts, and how it measures agreement."""

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray import ProtoxError
from protox_ray.envs.actions import Choice, Quantities, actions_of, of_stored_kind

FORCE = Quantities.unbounded(1)
ORDERS = actions_of(spaces.MultiDiscrete([2, 3], start=[0, -1]))
# In each of three episodes the agent's actions are −1 and 1, which have a variance of 1.
AGENT = np.array([[-1.0], [1]] * 3)
EPISODES = np.repeat([0, 1, 2], 2)


def test_fidelity_is_agreement_for_a_choice():
    agent, choice = np.array([0, 0, 0, 1]), Choice.among([0, 1])
    assert choice.fidelity(np.array([0, 1, 1, 1]), agent) == 0.5
    assert choice.constant_fidelity(agent) == 0.75


def test_several_choices_agree_only_if_every_part_does():
    agent = np.array([[0, 1], [0, 1], [1, 1], [0, -1]])
    assert ORDERS.fidelity(np.array([[0, 1], [0, 0], [0, 1], [1, 0]]), agent) == 0.25
    assert ORDERS.constant_fidelity(agent) == 0.5


def test_fidelity_is_r_squared_for_quantities():
    agent = np.array([[0.0], [2.0]])  # squared deviations sum to 2, and the errors below to 0.5
    assert FORCE.fidelity(np.array([[0.5], [1.5]]), agent) == 0.75
    assert FORCE.fidelity(np.ones((2, 1)), agent) == FORCE.constant_fidelity(agent) == 0


def test_r_squared_has_the_interval_of_its_episodes():
    # The episodes' R² are 0.9, 0.8 and 0.7, and t with two degrees of freedom is 4.303.
    acted = AGENT + np.sqrt([0.1, 0.2, 0.3])[EPISODES, None]
    assert FORCE.fidelity(acted, AGENT) == pytest.approx(0.8)
    interval = FORCE.fidelity_ci95(acted, AGENT, EPISODES)
    assert interval == pytest.approx(0.4303 / np.sqrt(3), abs=1e-4)


def test_a_constant_agent_leaves_no_interval():
    assert FORCE.fidelity_ci95(AGENT, 0 * AGENT, EPISODES) is None


def test_each_part_is_checked_against_its_own_values():
    assert ORDERS.checked([1, -1], 1).tolist() == [[1, -1]]
    with pytest.raises(ProtoxError, match=r"chose -1.*from 0 to 1"):
        ORDERS.checked([-1, 1], 1)


def test_a_mask_has_the_values_of_each_part_in_turn():
    mask = np.array([True, False, False, True, True])
    actions = np.array([[0, 0], [1, 0], [0, -1]])
    assert ORDERS.allowed(actions, np.tile(mask, (3, 1))).tolist() == [True, False, False]
    rng = np.random.default_rng(0)
    assert {tuple(ORDERS.sample(mask, rng)) for _ in range(30)} == {(0, 0), (0, 1)}


@pytest.mark.parametrize(
    "space",
    [spaces.Discrete(3, start=2), spaces.MultiBinary(2), spaces.Box(-1, np.inf, (2,))],
    ids=str,
)
def test_a_kind_comes_back_from_its_json(space):
    actions = actions_of(space)
    assert of_stored_kind(actions.model_dump(mode="json")) == actions
