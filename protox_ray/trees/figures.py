"""What is measured of a tree: the figures of `result.json`, and the data behind the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.spaces import Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.intervals import ci95, summarise_returns
from protox_ray.rollouts.episodes import Episode, returns_of, trace_of
from protox_ray.trees.distil import Distilled
from protox_ray.trees.named import NamedTree
from protox_ray.trees.rules import rules
from protox_ray.trees.samplers import labelled
from protox_ray.trees.samples import Samples
from protox_ray.trees.surfaces import decision_surfaces
from protox_ray.trees.tree import Tree
from protox_ray.trees.verdict import verdict_of

REPLAY_STEPS = 1000
REPLAY_NUMBERS = 100_000

_UNPLAYED = dict.fromkeys(
    (
        *("return_mean", "return_ci95", "episodes", "matches_agent", "verdict", "lead_ci95"),
        *("fidelity_own", "fidelity_own_ci95"),
    )
)


@dataclass(frozen=True)
class Measured:
    """Trees as users will load them, under `tree` and `refined`, and what they achieve.

    Attributes:
        figures: Sections of `result.json`.
        drawn: What the report is drawn from.
    """

    trees: dict[str, NamedTree]
    figures: dict[str, Any]
    drawn: dict[str, Any]

    def files(self) -> dict[str, bytes]:
        return {
            ("" if name == "tree" else f"{name}/") + file: content
            for name, named in self.trees.items()
            for file, content in named.files().items()
        }


def name_tree(
    tree: Tree, features: tuple[Feature, ...], preprocessing: Preprocessing, visited: np.ndarray
) -> NamedTree:
    """The tree with its shares of `visited`, exactly as it will come back from its file."""
    named = NamedTree(tree, features, tree.visits(visited) / len(visited), preprocessing)
    return NamedTree.loads(named.dumps(), "the tree")


def measure_fidelity(trees: dict[str, NamedTree], test: Samples, episode: np.ndarray) -> Measured:
    """Against the agent's `test` states, each of which belongs to an `episode`."""
    figures: dict[str, Any] = {}
    disagreement = {}
    for name, named in trees.items():
        actions, tree, acted = named.actions, named.tree, named.act(test.states, test.masks)
        figures[name] = _UNPLAYED | {
            "depth": tree.depth,
            "leaves": len(tree.leaves),
            "parameters": tree.parameters,
            "fidelity": actions.fidelity(acted, test.actions),
            "fidelity_ci95": actions.fidelity_ci95(acted, test.actions, episode),
            "constant_fidelity": actions.constant_fidelity(test.actions),
            "rules": rules(named),
        }
        gaps, leaves = actions.gaps(acted, test.actions), tree.leaves_of(test.states)
        disagreement[name] = {
            str(leaf): {"share": float(np.mean(here)), "gap": float(gaps[here].mean())}
            for leaf in np.unique(leaves)
            for here in [leaves == leaf]
        }
    steps = min(REPLAY_STEPS, REPLAY_NUMBERS // test.states.shape[1])
    shown = test[np.flatnonzero(episode == episode[0])[:steps]]
    replay = {"states": shown.states.tolist(), "agent": shown.actions.tolist()}
    replay |= {} if shown.masks is None else {"masks": shown.masks.tolist()}
    return Measured(trees, figures, {"disagreement": disagreement, "replay": replay})


def measure(distilled: Distilled, agent: Agent) -> Measured:
    """Against the agent's test episodes, in fidelity and in return."""
    interface, reference = agent.interface, distilled.reference
    assert interface.features is not None
    test = labelled(agent.policy, trace_of(reference.test))
    own = {name: labelled(agent.policy, trace_of(e)) for name, e in distilled.tests.items()}
    trees = {
        name: name_tree(
            tree, interface.features, interface.spec.preprocessing, own.get(name, test).states
        )
        for name, tree in distilled.trees.items()
    }
    measured = measure_fidelity(trees, test, _episode_of_each_step(reference.test))
    agent_returns = returns_of(reference.test)
    figures: dict[str, Any] = {
        "agent": summarise_returns(agent_returns) | {"parameters": agent.parameters}
    }
    figures |= measured.figures | {"search": _search_figures(distilled)}
    for name, played in distilled.tests.items():
        returns, actions, wanted = returns_of(played), interface.actions, own[name].actions
        verdict = verdict_of(returns, agent_returns, reference.epsilon)
        acted = trees[name].act(own[name].states, own[name].masks)
        figures[name] |= summarise_returns(returns) | {
            "fidelity_own": actions.fidelity(acted, wanted),
            "fidelity_own_ci95": actions.fidelity_ci95(
                acted, wanted, _episode_of_each_step(played)
            ),
            "matches_agent": verdict != "falls short",
            "verdict": verdict,
            "lead_ci95": ci95(returns - agent_returns),
        }
    drawn = measured.drawn | {
        "curves": {found.depth: found.curve for found in distilled.imitation.depths},
        "surfaces": decision_surfaces(agent, distilled.trees, test),
    }
    return Measured(trees, figures, drawn)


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
                "depth": found.depth,
                "select_return": found.best.mean,
                "select_return_ci95": ci95(found.best.returns),
                "matches_agent": found.matches,
            }
            for found in distilled.imitation.depths
        ],
        "env_steps": distilled.env_steps,
        "stopped": distilled.stopped,
    }
