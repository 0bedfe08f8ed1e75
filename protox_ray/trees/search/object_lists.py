"""Giving a tree the features of a list of objects, from an agent's episodes or demonstrations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.history import without_history
from protox_ray.envs.observations.lists import tables_in
from protox_ray.envs.observations.nearest import NearestFeature, with_nearest
from protox_ray.envs.observations.spaces import Feature
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.rollouts.episodes import Episode, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.object_features import find_object_features
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import training_episodes
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.teacher import teaching_nearest
from protox_ray.trees.settings import TreeSettings


def may_have_lists(features: Sequence[Feature], settings: TreeSettings) -> bool:
    has_table = bool(tables_in(without_history(features, settings.history)))
    if settings.object_lists and not has_table:
        raise ProtoxError(
            "object_lists=true needs a 2-D array with a row for each object, and the observation "
            "has none. Leave it out, or give such an array with --view."
        )
    return has_table and settings.object_lists is not False


def object_features(
    features: Sequence[Feature], actions: Actions, samples: Samples, settings: TreeSettings
) -> tuple[NearestFeature, ...]:
    """Those that explain these samples, which are in the order in which they were met."""
    present = without_history(features, settings.history)
    # A proof couldn't follow a reading's error into a feature that is made from it.
    exact = {place for place, feature in enumerate(present) if feature.name not in settings.error}
    allowed = exact.intersection(AllowedFeatures.of(features, settings).columns)
    # Each action has an equal say, and not just the one that can be the costliest mistake.
    costs = samples.costs
    targets = actions.targets(samples.actions) if costs is None else np.sqrt(np.nan_to_num(costs))
    targets = targets / np.where(targets.std(axis=0) > 0, targets.std(axis=0), 1)
    with bar("Looking for a list of objects", 1):
        insist = bool(settings.object_lists)
        found = find_object_features(present, samples.states, targets, allowed, insist)
    if found:
        log.info("The tree reads a list of objects by: %s.", "; ".join(f.name for f in found))
    return found


def with_object_features(
    agent: Agent, settings: TreeSettings, runner: Runner, seed: int
) -> tuple[Agent, list[Episode]]:
    """The agent as the teacher of a tree with those features, and its training episodes."""
    interface, policy = agent.interface, agent.policy
    if interface.view and not policy.looks_past_view:  # it is a tree, with features of its own
        return agent, []
    played = training_episodes(policy, runner, seed, planned(agent, settings).settings.samples)
    samples = labelled(policy, trace_of(played))
    found = object_features(interface.features or (), interface.actions, samples, settings)
    traces = (
        e.trace and replace(e.trace, states=with_nearest(e.trace.states, found)) for e in played
    )
    played = [episode._replace(trace=trace) for episode, trace in zip(played, traces, strict=True)]
    return teaching_nearest(agent, found, samples.states.dtype), played
