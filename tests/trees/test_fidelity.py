import numpy as np
import pytest

from protox_ray.trees.fidelity import fidelity, fidelity_ci95

# In each of three episodes the agent's actions are −1 and 1, which have a variance of 1.
AGENT = np.array([[-1.0], [1]] * 3)
EPISODES = np.repeat([0, 1, 2], 2)


def test_r_squared_has_the_interval_of_its_episodes():
    # The episodes' R² are 0.9, 0.8 and 0.7, and t with two degrees of freedom is 4.303.
    acted = AGENT + np.sqrt([0.1, 0.2, 0.3])[EPISODES, None]
    assert fidelity(acted, AGENT) == pytest.approx(0.8)
    assert fidelity_ci95(acted, AGENT, EPISODES) == pytest.approx(0.4303 / np.sqrt(3), abs=1e-4)


def test_a_constant_agent_leaves_no_interval():
    assert fidelity_ci95(AGENT, 0 * AGENT, EPISODES) is None
