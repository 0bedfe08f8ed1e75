"""The figures and files of a tree's output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent, label
from protox_ray.commands.distilling import Distilled
from protox_ray.envs.spaces import Actions, Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.intervals import ci95, summarise_returns
from protox_ray.report.results import REPORT_FORMAT, TREE_DATA
from protox_ray.rollouts.arena import Episode, returns_of, states_of
from protox_ray.trees.export import to_python
from protox_ray.trees.fidelity import constant_fidelity, fidelity, fidelity_ci95, size_of
from protox_ray.trees.learners import Samples
from protox_ray.trees.named import NamedTree
from protox_ray.trees.reference import compare
from protox_ray.trees.rules import rules
from protox_ray.trees.surfaces import decision_surfaces
from protox_ray.trees.tree import Tree

REPLAY_STEPS = 1000
REPLAY_NUMBERS = 100_000

_UNPLAYED = dict.fromkeys(
    (
        *("return_mean", "return_ci95", "episodes", "matches_agent", "verdict", "lead_ci95"),
        *("fidelity_own", "fidelity_own_ci95"),
    )
)


@dataclass
class TreeOutputs:
    """Gathers a folder's contents, measured against the agent's states in test episodes.

    Attributes:
        episode: The test episode that each of those states belongs to.
        figures: Sections of `result.json`.
        drawn: What the report is drawn from.
    """

    features: tuple[Feature, ...]
    actions: Actions
    preprocessing: Preprocessing
    test: Samples
    episode: np.ndarray
    figures: dict[str, Any] = field(default_factory=dict)
    drawn: dict[str, Any] = field(default_factory=dict)
    _files: dict[str, bytes] = field(default_factory=dict)

    def add(self, name: str, tree: Tree, visited: np.ndarray) -> None:
        """Add `tree` or `refined`, with the states that its shares of visits count."""
        shares = tree.visits(visited) / len(visited)
        text = NamedTree(tree, self.features, self.actions, shares, self.preprocessing).dumps()
        named = NamedTree.loads(text, name)  # from here on, exactly what a user will load
        folder = "" if name == "tree" else f"{name}/"
        self._files |= {f"{folder}tree.json": text, f"{folder}policy.py": to_python(named).encode()}
        acted, wanted = named.act(self.test.states), self.test.actions
        self.figures[name] = (
            _UNPLAYED
            | size_of(tree)
            | {
                "fidelity": fidelity(acted, wanted),
                "fidelity_ci95": fidelity_ci95(acted, wanted, self.episode),
                "constant_fidelity": constant_fidelity(wanted),
                "rules": rules(named),
            }
        )
        gaps = acted != wanted if tree.discrete else abs(acted - wanted).mean(axis=1)
        leaves = named.tree.leaves_of(self.test.states)
        self.drawn.setdefault("disagreement", {})[name] = {
            str(leaf): {
                "share": float(np.mean(leaves == leaf)),
                "gap": float(gaps[leaves == leaf].mean()),
            }
            for leaf in np.unique(leaves)
        }

    def files(self) -> dict[str, bytes]:
        steps = min(REPLAY_STEPS, REPLAY_NUMBERS // len(self.features))
        rows = np.flatnonzero(self.episode == self.episode[0])[:steps]
        replay = {
            "states": self.test.states[rows].tolist(),
            "agent": self.test.actions[rows].tolist(),
        }
        return self._files | {
            TREE_DATA: REPORT_FORMAT.dumps(self.drawn | {"replay": replay}, indent=None)
        }


def outputs_of(distilled: Distilled, agent: Agent) -> TreeOutputs:
    interface, reference = agent.interface, distilled.reference
    assert interface.features is not None
    states, agent_returns = states_of(reference.test), returns_of(reference.test)
    outputs = TreeOutputs(
        interface.features,
        interface.actions,
        interface.spec.preprocessing,
        Samples(states, label(agent.policy, states)),
        _episode_of_each_step(reference.test),
    )
    outputs.figures["agent"] = summarise_returns(agent_returns) | {"parameters": agent.parameters}
    for name, tree in distilled.trees.items():
        played = distilled.tests.get(name)
        own = states_of(played) if played else states
        outputs.add(name, tree, own)
        if played:
            returns = returns_of(played)
            verdict = compare(returns, agent_returns, reference.epsilon)
            acted, wanted = tree.act(own), label(agent.policy, own)
            outputs.figures[name] |= summarise_returns(returns) | {
                "fidelity_own": fidelity(acted, wanted),
                "fidelity_own_ci95": fidelity_ci95(acted, wanted, _episode_of_each_step(played)),
                "matches_agent": verdict != "falls short",
                "verdict": verdict,
                "lead_ci95": ci95(returns - agent_returns),
            }
    outputs.figures["search"] = _search_figures(distilled)
    policies = {"agent": agent.policy} | distilled.trees
    outputs.drawn["curves"] = distilled.findings.curves
    outputs.drawn["surfaces"] = decision_surfaces(
        policies, distilled.trees["tree"], states, interface
    )
    return outputs


def _episode_of_each_step(episodes: Sequence[Episode]) -> np.ndarray:
    return np.repeat(np.arange(len(episodes)), [episode.steps for episode in episodes])


def _search_figures(distilled: Distilled) -> dict[str, Any]:
    """How the depth was chosen. These returns are on selection episodes."""
    reference = distilled.reference
    return {
        "epsilon": reference.epsilon,
        "random_return": reference.random_return,
        "agent_select_return": float(reference.final_returns.mean()),
        "by_depth": [
            {
                "depth": depth,
                "select_return": scored.mean,
                "select_return_ci95": ci95(scored.returns),
                "matches_agent": reference.is_matched_by(scored.returns),
            }
            for depth, scored in distilled.findings.by_depth.items()
        ],
        "env_steps": distilled.budget.spent,
        "stopped": distilled.stopped,
    }
