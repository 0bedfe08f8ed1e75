"""Whether a model's maps mark the agent's reasons: blank what they mark, and ask the agent."""

from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.intervals import share_ci95
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.explain.maps import PATCHES, spread_over_pixels, state_map, strongest
from protox_ray.prototypes.model import PrototypeModel

# A map takes 170 passes through the network, and a ResNet's cost sixty times the compact one's.
TESTED_STATES = {"compact": 200, "resnet18": 50}


def blanking_test(model: PrototypeModel, agent: Policy, test: LabelledSteps) -> dict[str, Any]:
    """For four kinds of map, the share of test states in which blanking changes the agent's action.

    Blanking puts the mean frame over the 5% of pixels that the map rates highest. The maps are the
    `model`'s, the `agent`'s own, the `busiest` pixels (farthest from the mean frame) and `random`.
    """
    rows = test.sample_rows(TESTED_STATES[model.card.encoder.encoder])
    states, background, actions = test.states[rows], model.background, model.actions
    rng = np.random.default_rng(0)
    maps = {
        "model": [model.state_map(state) for state in states],
        "agent": [state_map(agent, actions, state, background) for state in states],
        "busiest": list(abs(states - background.astype(np.float32)).mean(axis=1)),
        "random": [spread_over_pixels(rng.random(len(PATCHES))) for _ in states],
    }
    figures: dict[str, Any] = {"states": len(rows)}
    taken = agent.act(states)
    for name, importances in maps.items():
        marked = np.array([strongest(importance) for importance in importances])
        changed = actions.differ(agent.act(np.where(marked[:, None], background, states)), taken)
        figures[name] = float(changed.mean())
        figures[f"{name}_ci95"] = share_ci95(changed, test.group[rows])
    return figures
