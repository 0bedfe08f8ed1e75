"""An episode and its rescue as a page plays them: actions, rewards, states and pictures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.audits.failures.replays import Player, changed
from protox_ray.audits.failures.rescue import Case
from protox_ray.envs.observations.spaces import Feature
from protox_ray.rollouts import filming

# Pictures are spread evenly, with all of those around the decisive step and the failure.
SPREAD, AROUND = 70, 8
LISTED_FEATURES = 8


def film(agents: Sequence[Agent], players: Sequence[Player], case: Case) -> dict[str, Any]:
    """The `failure`, and its `rescue` if it has one, which has no pictures before they part."""
    if case.policy:
        agents, players = agents[::-1], players[::-1]
    outcome, rescue = case.outcome, case.rescue
    moment, seat = case.own_steps(outcome.moment), case.followed
    decisive = case.own_steps(rescue.change.step) if rescue else moment
    longest = max(outcome.steps, rescue.outcome.steps if rescue else 0)
    longest = -(-longest * case.own_steps(outcome.steps) // outcome.steps)
    shown = set(range(0, longest, -(-longest // SPREAD)))
    for step in (decisive, moment):
        shown.update(range(step - AROUND, step + AROUND))
    failure = filming.film(agents[0], outcome.seed, shown, seat=seat)
    takes = {"failure": as_stored(failure)}
    if rescue:
        script, observer = changed(players, failure.actions, rescue.change)
        player = replace(agents[0], policy=script, interface=observer.interface)
        later = {step for step in shown if step > decisive}
        takes["rescue"] = as_stored(filming.film(player, outcome.seed, later, seat=seat))
    handed_over = bool(rescue and rescue.change.action is None)
    features = agents[0].interface.features
    alike = agents[handed_over].interface.features == features
    return with_telling_states(takes, features if alike else None, moment)


def with_telling_states(
    takes: dict[str, dict[str, Any]], features: Sequence[Feature] | None, moment: int
) -> dict[str, Any]:
    """The takes with only the few features that a page lists, and those features' names."""
    names, states = [f.name for f in features or ()], [take["states"] for take in takes.values()]
    listed = _telling(states, moment) if names else []
    for take, seen in zip(takes.values(), states, strict=True):
        take["states"] = [[float(f"{value:.4g}") for value in seen[:, f]] for f in listed]
    return takes | {"features": [names[feature] for feature in listed]}


def as_stored(take: filming.Take) -> dict[str, Any]:
    trace, frames, *_ = take
    assert trace.labels is not None
    assert trace.rewards is not None
    return {
        "actions": trace.labels.tolist(),
        "rewards": [float(f"{reward:.6g}") for reward in trace.rewards],
        "states": trace.states.astype(float),
        "frames": frames,
    } | ({} if take.seat is None else {"seat": take.seat})


def _telling(takes: Sequence[np.ndarray], moment: int) -> list[int]:
    """The features in which a rescue differs most from its failure, or else that vary most."""
    failure, spread = takes[0], np.concatenate(takes).std(axis=0)
    shared = min(moment, *map(len, takes))
    apart = abs(failure[:shared] - takes[-1][:shared]).max(axis=0) / np.where(spread, spread, 1)
    return np.lexsort((spread == 0, -apart))[:LISTED_FEATURES].tolist()
