"""The running statistics that an agent's observations were scaled by in training."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.inert_pickle import UntrustedCodeError, load_inert
from protox_ray.errors import ProtoxError, failing_as

MAX_STATISTICS_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Scaler:
    """Standardises observations and clips them to ±`limit`."""

    mean: np.ndarray
    deviation: np.ndarray
    limit: float

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scaled = (observations - self.mean) / self.deviation
        return np.clip(scaled, -self.limit, self.limit).astype(np.float32)

    def stacked(self, count: int) -> "Scaler":
        """The scaler of `count` observations joined along their last axis."""
        return Scaler(np.tile(self.mean, count), np.tile(self.deviation, count), self.limit)


# Under the key None for a Box observation, and under their own keys for the parts of a Dict.
Scalers = dict[str | None, Scaler]


def read_vecnormalize(path: Path, *, trust: bool) -> Scalers:
    """The observation scalers in a pickled `VecNormalize` of any version of Stable-Baselines3."""
    with failing_as(f"{path} isn't a readable VecNormalize file"):
        if path.stat().st_size > MAX_STATISTICS_BYTES:
            raise ProtoxError(f"{path} is past the limit of {MAX_STATISTICS_BYTES >> 20} MiB.")
        content = path.read_bytes()
        try:
            state = _attributes(load_inert(content))
        except UntrustedCodeError as error:
            if not trust:
                raise ProtoxError(
                    f"{path} would run pickled code ({error}). If you trust it, pass --trust."
                ) from None
            state = _attributes(pickle.loads(content))
        if not state["norm_obs"]:
            return {}
        parts = state["obs_rms"] if isinstance(state["obs_rms"], dict) else {None: state["obs_rms"]}
        scalers = {}
        for key, statistics in parts.items():
            mean, variance = (np.asarray(_attributes(statistics)[name]) for name in ("mean", "var"))
            if not (np.isfinite(mean).all() and np.isfinite(variance).all()):
                raise ProtoxError(f"{path} holds NaN or infinite statistics.")
            scalers[key] = Scaler(mean, np.sqrt(variance + state["epsilon"]), state["clip_obs"])
        return scalers


def _attributes(unpickled: Any) -> dict[str, Any]:
    return vars(unpickled).get("state", vars(unpickled))
