"""Which features the agent's actions depend on, beside those that a tree's do."""

from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent, Policy
from protox_ray.envs.interface import Interface
from protox_ray.envs.masks import mask_columns
from protox_ray.envs.observations.nearest import inputs_read, nearest_in, with_nearest
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.samplers import labelled

# The agent is asked about this many states in all, and about no fewer than this for a feature.
QUESTIONS, LEAST_STATES, MOST_STATES = 20_000, 50, 2000


def dependence(
    agent: Agent, tree: Tree, met: Samples, rng: np.random.Generator
) -> list[dict[str, Any]] | None:
    """Give each feature in turn another state's value, and see how far the actions move.

    Returns:
        For each feature, the agent's most important first: its part of all that movement for
        the `agent` and for the `tree`, and whether some rule `reads` it. None if the agent can't
        be asked about states that it never met, or has too many features to be. Of a list of
        objects, it is the rows' own numbers that are ranked, since the agent sees only those.
    """
    groups, interface = _groups(agent.interface), agent.interface
    count = min(QUESTIONS // max(len(groups), 1), MOST_STATES)
    if not agent.is_askable or count < LEAST_STATES or not groups:
        return None
    asked = met.draw(count, rng)
    donors = asked.states[rng.permutation(len(asked))]
    try:
        ours, theirs = (
            _movement(policy, interface, asked, donors, list(groups.values()))
            for policy in (tree, agent.policy)
        )
    except ProtoxError as error:  # a table or a hand-written rule may know real states only
        log.info("%s, so it isn't ranked.", error)
        return None
    read = inputs_read(interface.features or (), tree.reads)
    rows = [
        {"feature": name, "agent": theirs[i], "tree": ours[i], "reads": bool(read[columns].any())}
        for i, (name, columns) in enumerate(groups.items())
    ]
    return sorted(rows, key=lambda row: -row["agent"])


def _movement(
    policy: Policy,
    interface: Interface,
    asked: Samples,
    donors: np.ndarray,
    groups: list[list[int]],
) -> list[float]:
    before = labelled(policy, Trace(asked.states, asked.masks)).actions
    moved, nearest = np.zeros(len(groups)), nearest_in(interface.features or ())
    for index, columns in enumerate(groups):
        states = asked.states[:, : len(interface.inputs)].copy()
        states[:, columns] = donors[:, columns]
        after = labelled(policy, Trace(with_nearest(states, nearest), asked.masks)).actions
        moved[index] = interface.actions.gaps(after, before).mean()
    return (moved / (moved.sum() or 1)).tolist()


def _groups(interface: Interface) -> dict[str, list[int]]:
    """Columns that only make sense together move together: a category's, and an angle's."""
    seen = interface if interface.spec.preprocessing.view else interface.original
    features, masks = interface.inputs, mask_columns(seen.observation_space)
    cosine_of = {sine: cosine for cosine, sine in (interface.task.angles if interface.task else ())}
    together: dict[object, list[int]] = {}
    for column, feature in enumerate(features):
        if column not in masks:
            key = cosine_of.get(column, column) if feature.equals is None else feature.path
            together.setdefault(key, []).append(column)
    return {_name([features[c].name for c in columns]): columns for columns in together.values()}


def _name(names: list[str]) -> str:
    """`weekday` for `weekday=0` and its siblings; otherwise all the names."""
    stems = {name.rpartition("=")[0] for name in names}
    return (
        stems.pop() if len(names) > 1 and len(stems) == 1 and "" not in stems else ", ".join(names)
    )
