"""What an SB3 zip and its statistics keep of the observations in training."""

import numpy as np
from gymnasium import spaces

from protox_ray.agents.normalization import by_key
from protox_ray.agents.sb3.feed import Preprocessor
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.statistics import met_vecnormalize
from protox_ray.agents.trained_range import TrainedRange

# Bounds stand for this many deviations, so that far is three times as far out as they are.
_BOUNDS = 3


def trained_range(saved: SavedModel, feed: Preprocessor) -> TrainedRange | None:
    """Part by part, its normaliser, or else its stored bounds."""
    if feed.restacked:
        return None
    stored, blocks = by_key(saved.observation_space), []
    for key, part in by_key(feed.shown).items():
        size, known = spaces.flatdim(part), stored[key]
        if size != spaces.flatdim(known):
            return None
        mean, deviation = np.zeros(size), np.full(size, np.inf)
        if scaler := feed.scalers.get(key):
            mean, deviation = scaler.mean.ravel(), scaler.deviation.ravel()
        elif isinstance(known, spaces.Box) and feed.stack == 1:  # a stack lists them otherwise
            low, high = known.low.ravel().astype(float), known.high.ravel().astype(float)
            bounded = np.maximum(-low, high) < 1e30
            low, high = low.clip(-1e30), high.clip(max=1e30)
            mean[bounded] = (low + high)[bounded] / 2
            deviation[bounded] = (high - low)[bounded] / 2 / _BOUNDS
        if len(mean) != size:
            return None
        blocks.append((mean, deviation, np.full(size, scaler is not None)))
    mean, deviation, is_measured = map(np.concatenate, zip(*blocks, strict=True))
    is_raw = not (feed.scalers or met_vecnormalize(saved))
    last = saved.observations("_last_obs").get(None) if is_raw else None
    examples = last.astype(float) if last is not None and last.shape[1:] == mean.shape else None
    known_spaces = saved.observation_space, saved.action_space
    return TrainedRange(mean, deviation, is_measured, examples, known_spaces)
