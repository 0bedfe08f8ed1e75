"""Which `VecNormalize` statistics are an agent's own.

A file's name is a hint. The zip is a witness: it keeps the last observation that the network saw,
and one from before the scaling.
"""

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
DRIFT = 0.2

Batch = dict[Any, np.ndarray]


class Evidence(Enum):
    """What a zip says of some statistics being its own."""

    FOR = auto()
    NONE = auto()
    DOUBTFUL = auto()  # they don't fit, but were saved later and may have moved since
    AGAINST = auto()


def find_statistics(saved: SavedModel, companions: Companions, *, trust: bool) -> Statistics | None:
    """The statistics near an agent that are its own. Where we can't tell, the user is asked."""
    if companions.normalizes is False:
        return None
    found = {path: _weigh(saved, companions, path) for path in companions.statistics_files()}
    possible = [path for path in found if found[path] is not Evidence.AGAINST]
    plausible = [path for path in possible if found[path] is not Evidence.DOUBTFUL]
    rivals = companions.rivals()
    proved = [path for path in plausible if found[path] is Evidence.FOR]
    for chosen in (
        [path for path in plausible if is_named_after(path, companions.agent)],
        [path for path in proved if not any(is_named_after(path, other) for other in rivals)],
        plausible if len(possible) == 1 and not rivals else [],
    ):
        if len(chosen) == 1:
            return read_vecnormalize(chosen[0], trust=trust)
    if possible:
        raise ProtoxError(
            f"Can't tell whether {' or '.join(map(str, possible[:3]))} belongs to "
            f"{companions.agent.name}. Pass --vecnormalize FILE, or --vecnormalize none."
        )
    if companions.normalizes:
        raise ProtoxError(
            f"{companions.config_path} says that the agent was trained with VecNormalize, but "
            "there are no statistics beside it, and it can't play without. "
            "Pass --vecnormalize FILE."
        )
    if found:
        log.warning(
            "%s isn't used, since the last observation in %s shows no sign of those statistics. "
            "Pass --vecnormalize FILE to use them anyway, or --vecnormalize none.",
            " or ".join(map(str, list(found)[:3])),
            saved.name,
        )
    return None


def warn_if_not_as_at_home(saved: SavedModel, statistics: Statistics | None) -> None:
    """For the statistics that we will use, on anybody's word, or the lack of any."""
    if statistics is None and met_vecnormalize(saved):
        log.warning(
            "%s was trained inside VecNormalize, and we don't have its statistics, so it won't "
            "play as it did. Pass --vecnormalize FILE, or --vecnormalize none if it scaled only "
            "rewards.",
            saved.name,
        )
    if statistics and _look_like_anothers(saved, statistics):
        log.warning(
            "The last observation in %s wasn't scaled as %s does it, so these may be the "
            "statistics of another run, or of another moment in this one.",
            saved.name,
            statistics.path or "its VecNormalize",
        )


def _look_like_anothers(saved: SavedModel, statistics: Statistics) -> bool:
    """Those of a finished on-policy run hold its last observation, until they see further ones."""
    said, data = evidence(saved, statistics), saved.data
    if said is not Evidence.NONE:
        return said is not Evidence.FOR
    finished = "n_steps" in data and data.get("_current_progress_remaining", 1) <= 0
    if _off_policy(saved) or not (finished and data.get("_last_obs")):
        return False
    went_on = statistics.frozen or statistics.steps > data["num_timesteps"] + data["n_envs"] + 0.5
    return bool(statistics.scalers) and not went_on


def _weigh(saved: SavedModel, companions: Companions, path: Path) -> Evidence:
    try:
        said = evidence(saved, read_vecnormalize(path, trust=False))
    except ProtoxError:  # the user hears of it if this file is the one
        said = Evidence.NONE
    if companions.normalizes:
        return said if said is Evidence.FOR else Evidence.NONE
    if said is Evidence.NONE and not (is_statistics(path.name) or met_vecnormalize(saved)):
        return Evidence.AGAINST  # nothing speaks for it, not even its name
    return said


def evidence(saved: SavedModel, statistics: Statistics) -> Evidence:
    """Scale a raw observation, and see whether that gives the last one that the network saw."""
    seen, original = saved.observations("_last_obs"), saved.observations("_last_original_obs")
    if not _off_policy(saved):
        # Its original is the first of the run. The last is in statistics that were saved with it.
        if _gap(statistics, statistics.latest, seen) < 1e-4:
            return Evidence.FOR
        stale = statistics.scalers and _never_met_vecnormalize(saved)
        return Evidence.AGAINST if stale else Evidence.NONE
    # Its original is the last, before scaling. With no VecNormalize, it is the one before that.
    scaled, raw = (_gap(statistics, original, seen, scale=scale) for scale in (True, False))
    if np.isnan(scaled):
        return Evidence.NONE
    if scaled < min(DRIFT, raw):
        return Evidence.FOR
    later = statistics.steps > 1.1 * saved.data.get("num_timesteps", 0)
    doubtful = later and (scaled < raw or met_vecnormalize(saved))
    return Evidence.DOUBTFUL if doubtful else Evidence.AGAINST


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
        or (within(space, original[key]) and not within(space, seen[key]))
        for key, space in by_key(saved.observation_space).items()
        if key in seen and key in original and isinstance(space, spaces.Box)
        if seen[key].shape[1:] == original[key].shape[1:] == space.shape
    )


def within(space: spaces.Box, batch: np.ndarray) -> bool:
    """Whether observations keep to their bounds, give or take rounding."""
    return bool(((space.low - 1e-3 <= batch) & (batch <= space.high + 1e-3)).all())


def _never_met_vecnormalize(saved: SavedModel) -> bool:
    """It has played, and has no original."""
    return bool(saved.data.get("_last_obs")) and not saved.data.get("_last_original_obs")


def _off_policy(saved: SavedModel) -> bool:
    return "buffer_size" in saved.data
