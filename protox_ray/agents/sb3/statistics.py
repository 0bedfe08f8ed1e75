"""Which `VecNormalize` statistics are an agent's own.

A file's name is only a hint. The zip has two things to check it by: the last observation that the
network saw, and how many steps it had taken, which its own statistics have counted too.
"""

import re
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from protox_ray.agents.normalization import Statistics, by_key, read_vecnormalize
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.zoo import Companions, is_named_after, is_statistics
from protox_ray.errors import ProtoxError
from protox_ray.progress import log

# In deviations. Statistics move a little between saving an agent and saving them.
DRIFT, EXACT = 0.2, 1e-4
# Statistics also count each reset of the environments, which an agent's steps leave out.
RESETS = 4
# Statistics that have seen this share more than their agent, as in a last evaluation, barely move.
OVERRUN = 0.1

_REMEDY = "Pass --vecnormalize FILE, or --vecnormalize none if its observations weren't scaled."

Batch = dict[Any, np.ndarray]


class Match(Enum):
    """What a zip says of some statistics being its own."""

    PROVED = auto()  # they give its last observation
    SAME_STEP = auto()  # they were saved at the step at which it was
    POSSIBLE = auto()  # they were saved just after it, or there is nothing to compare
    MOVED = auto()  # they may be its run's, but of a distant moment
    ANOTHERS = auto()
    UNUSED = auto()  # it had none


def find_statistics(saved: SavedModel, companions: Companions, *, trust: bool) -> Statistics | None:
    """The statistics near an agent that are its own. Where we can't tell, the user is asked."""
    if companions.normalizes is False:
        return Statistics(None, {}) if companions.config.get("normalize") else None  # only rewards
    found = {path: _match_file(saved, companions, path) for path in companions.statistics_files()}
    if own := _own_file(found, companions):
        return read_vecnormalize(own, trust=trust)
    names, agent = " or ".join(map(str, list(found)[:3])), companions.agent.name
    if set(found.values()) - {Match.ANOTHERS, Match.UNUSED}:
        raise ProtoxError(f"Can't tell whether {names} belongs to {agent}. {_REMEDY}")
    if Match.ANOTHERS in found.values():
        raise ProtoxError(
            f"The statistics in {names} aren't those that {agent} was saved with, but those of "
            f"another run or of another moment. {_REMEDY}"
        )
    if companions.normalizes:
        raise ProtoxError(
            f"{companions.config_path} says that the agent was trained with VecNormalize, but "
            "there are no statistics beside it, and it can't play without. "
            "Pass --vecnormalize FILE."
        )
    if found:
        log.info("%s isn't used: %s was trained without VecNormalize.", names, agent)
    return None


def _own_file(found: dict[Path, Match], companions: Companions) -> Path | None:
    agent, rivals = companions.agent, companions.rivals()
    named = {path for path in found if is_named_after(path, agent)}
    free = {path for path in found if not any(is_named_after(path, other) for other in rivals)}
    numbered_alike = {path for path in found if _step_numbers(path) <= _step_numbers(agent)}

    def matching(*matches: Match) -> set[Path]:
        return {path for path in found if found[path] in matches}

    sure = matching(Match.PROVED, Match.SAME_STEP)
    unsure = matching(Match.POSSIBLE, Match.MOVED)
    alone = not rivals and len(sure | unsure) == 1
    for chosen in (
        named & sure,
        free & matching(Match.PROVED),
        free & sure if len(found) > len(rivals) else set(),
        set() if sure else named & unsure,
        (unsure if companions.normalizes else matching(Match.POSSIBLE)) & numbered_alike
        if alone
        else set(),
    ):
        if len(chosen) == 1:
            return chosen.pop()
    return None


def _step_numbers(path: Path) -> set[str]:
    return set(re.findall(r"\d{3,}", path.stem))


def statistics_cautions(
    saved: SavedModel, statistics: Statistics | None, *, declined: bool
) -> tuple[str, ...]:
    """For statistics that are used on somebody's word, or for none, which a user has `declined`."""
    if statistics is None and met_vecnormalize(saved):
        lack = f"{saved.name} was trained inside VecNormalize, and"
        if not declined:
            raise ProtoxError(f"{lack} can't play as it did without its statistics. {_REMEDY}")
        return (f"{lack} plays without statistics. That is right if only rewards were scaled.",)
    if statistics and match(saved, statistics) in (Match.MOVED, Match.ANOTHERS, Match.UNUSED):
        return (
            f"{saved.name} wasn't saved with the statistics in {statistics.path or 'its env'}: "
            "they are of another run, or of another moment in this one. The figures are those of "
            "the two together.",
        )
    return ()


def _match_file(saved: SavedModel, companions: Companions, path: Path) -> Match:
    try:
        said = match(saved, read_vecnormalize(path, trust=False))
    except ProtoxError:  # the user hears of it if this file is the one
        said = Match.POSSIBLE
    expected = companions.normalizes or met_vecnormalize(saved) or is_statistics(path.name)
    return said if expected or _off_policy(saved) or said is Match.PROVED else Match.UNUSED


def match(saved: SavedModel, statistics: Statistics) -> Match:
    """Scale a raw observation, and see whether that gives the last one that the network saw."""
    seen, original = saved.observations("_last_obs"), saved.observations("_last_original_obs")
    by_steps = _match_steps(saved, statistics)
    if not _off_policy(saved):
        # Its original is the first of the run. The last is in statistics that were saved with it.
        gap = _gap(statistics, statistics.latest, seen)
        if gap < EXACT:
            return Match.PROVED
        if statistics.scalers and _never_met_vecnormalize(saved):
            return Match.UNUSED
        return Match.ANOTHERS if gap > 0 and _should_hold_last(saved, statistics) else by_steps
    # Its original is the last, before scaling. With no VecNormalize, it is the one before that.
    scaled, raw = (_gap(statistics, original, seen, scale=scale) for scale in (True, False))
    if np.isnan(scaled):
        return by_steps
    if scaled < min(DRIFT, raw):  # so may those of the checkpoints before and after it
        if scaled < EXACT or by_steps is Match.SAME_STEP:
            return Match.PROVED
        return by_steps if by_steps is Match.POSSIBLE else Match.MOVED
    met = met_vecnormalize(saved)
    if not met and raw < min(DRIFT, scaled):  # two raw observations, a step apart
        return Match.UNUSED
    return Match.MOVED if by_steps is Match.MOVED and (met or scaled < raw) else Match.ANOTHERS


def _match_steps(saved: SavedModel, statistics: Statistics) -> Match:
    steps, resets = saved.data.get("num_timesteps"), RESETS * saved.data.get("n_envs", 1)
    if not (steps and statistics.scalers):
        return Match.POSSIBLE
    ahead = statistics.steps - steps
    if ahead < 0:  # it may have gone on learning under statistics that no longer did
        return Match.POSSIBLE if statistics.frozen else Match.ANOTHERS
    if ahead <= resets:
        return Match.SAME_STEP
    return Match.POSSIBLE if ahead <= OVERRUN * steps + resets else Match.MOVED


def _should_hold_last(saved: SavedModel, statistics: Statistics) -> bool:
    """Those of a finished on-policy run hold its last observation, until they see further ones."""
    data = saved.data
    finished = "n_steps" in data and data.get("_current_progress_remaining", 1) <= 0
    return (
        finished
        and data["num_timesteps"] >= data.get("_total_timesteps", 0)
        and not statistics.frozen
        and statistics.steps < data["num_timesteps"] + data["n_envs"] + 0.5
    )


def _gap(statistics: Statistics, raw: Batch, seen: Batch, *, scale: bool = True) -> float:
    """The root mean square of their differences. NaN where the two can't be compared."""
    differences = []
    for key, scaler in statistics.scalers.items():
        if key not in raw or key not in seen or raw[key].shape[1:] != scaler.mean.shape:
            return np.nan
        newest = seen[key][..., -raw[key].shape[-1] :]  # of a stack that was built afterwards
        if newest.shape != raw[key].shape:
            return np.nan
        differences.append((scaler(raw[key]) if scale else raw[key].astype(float)) - newest)
    if not differences:
        return np.nan
    return float(np.sqrt(np.mean(np.square(np.concatenate(differences, axis=None)))))


def met_vecnormalize(saved: SavedModel) -> bool:
    """Whether it surely trained inside `VecNormalize`. An off-policy file doesn't always tell."""
    if not _off_policy(saved):
        return bool(saved.data.get("_last_original_obs"))
    seen, original = saved.observations("_last_obs"), saved.observations("_last_original_obs")
    return any(
        seen[key].dtype != original[key].dtype  # it gives float32, whatever it gets
        or (is_inside(space, original[key]) and not is_inside(space, seen[key]))
        or _is_rescaling(original[key], seen[key])
        for key, space in by_key(saved.observation_space).items()
        if key in seen and key in original and isinstance(space, spaces.Box)
        if seen[key].shape[1:] == original[key].shape[1:] == space.shape
    )


def _is_rescaling(original: np.ndarray, seen: np.ndarray) -> bool:
    """Whether each number is shrunk or stretched alike in all environments, as no step does."""
    before, after = original.astype(float), seen.astype(float)
    varied = (np.ptp(before, axis=0) > 0) & (np.ptp(after, axis=0) > 0)
    before, after = before[:, varied], after[:, varied]
    stretch = after.std(axis=0) / before.std(axis=0)
    left = np.ptp(after - stretch * before, axis=0) / np.ptp(after, axis=0)
    # Any two values can be stretched into any other two, so some number must take three.
    telling = (np.diff(np.sort(before, axis=0), axis=0) > 0).sum(axis=0) > 1
    return bool((left < EXACT).all() and (telling & (abs(stretch - 1) > DRIFT)).any())


def is_inside(space: spaces.Box, batch: np.ndarray) -> bool:
    """Whether observations keep to their bounds, give or take rounding."""
    return bool(((space.low - 1e-3 <= batch) & (batch <= space.high + 1e-3)).all())


def _never_met_vecnormalize(saved: SavedModel) -> bool:
    """It has played, and has no original."""
    return bool(saved.data.get("_last_obs")) and not saved.data.get("_last_original_obs")


def _off_policy(saved: SavedModel) -> bool:
    return "buffer_size" in saved.data
