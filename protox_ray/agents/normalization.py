"""The running statistics that an agent's observations were scaled by in training."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.sb3.inert_pickle import UntrustedCodeError, load_inert
from protox_ray.errors import ProtoxError, failing_as

MAX_STATISTICS_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Scaler:
    """Standardises observations and clips them to ±`limit`."""

    mean: np.ndarray
    deviation: np.ndarray
    limit: float

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scaled = ((observations - self.mean) / self.deviation).astype(np.float32)
        return scaled.clip(-self.limit, self.limit, out=scaled)

    def tiled(self, shape: tuple[int, ...]) -> "Scaler":
        """The scaler of several observations that are joined into this shape."""
        times = np.floor_divide(shape, self.mean.shape)
        return Scaler(np.tile(self.mean, times), np.tile(self.deviation, times), self.limit)


# Under the key None for a Box observation, and under their own keys for the parts of a Dict.
Scalers = dict[str | None, Scaler]


def by_key(whole: Any) -> dict[Any, Any]:
    """An observation, its space or its statistics, under the keys of `Scalers`."""
    return dict(whole) if isinstance(whole, Mapping) else {} if whole is None else {None: whole}


@dataclass(frozen=True)
class Statistics:
    """What a `VecNormalize` had learnt.

    Attributes:
        path: Its file, unless it is a live object.
        scalers: Empty if it scaled only rewards.
        steps: How many observations it had seen.
        latest: The last batch of them, raw.
        frozen: Whether it had stopped learning from them.
    """

    path: Path | None
    scalers: Scalers
    steps: float = 0
    latest: dict[Any, np.ndarray] = field(default_factory=dict)
    frozen: bool = False

    @classmethod
    def of(cls, vecnormalize: Any, path: Path | None = None) -> "Statistics":
        state = _attributes(vecnormalize)
        if not state["norm_obs"]:
            return cls(path, {})
        scalers, steps = {}, 0
        for key, running in by_key(state["obs_rms"]).items():
            mean, variance, steps = (_attributes(running)[k] for k in ("mean", "var", "count"))
            if not (np.isfinite(mean).all() and np.isfinite(variance).all()):
                raise ProtoxError(f"{path or 'VecNormalize'} holds NaN or infinite statistics.")
            deviation = np.sqrt(variance + state["epsilon"])
            scalers[key] = Scaler(np.array(mean), deviation, state["clip_obs"])
        return cls(path, scalers, steps, by_key(state.get("old_obs")), not state["training"])


def holds_vecnormalize(path: Path) -> bool:
    """Whether a file, under any name, is a pickle that starts by naming that class."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(128)
        return start.startswith(pickle.PROTO) and b"VecNormalize" in start
    return False


def read_vecnormalize(path: Path, *, trust: bool) -> Statistics:
    """A pickled `VecNormalize` of any version of Stable-Baselines3."""
    if not path.is_file():
        raise ProtoxError(f"There is no file {path}. Give --vecnormalize the statistics' file.")
    with failing_as(f"{path} isn't a readable VecNormalize file"):
        if path.stat().st_size > MAX_STATISTICS_BYTES:
            raise ProtoxError(f"{path} is past the limit of {MAX_STATISTICS_BYTES >> 20} MiB.")
        content = path.read_bytes()
        try:
            return Statistics.of(load_inert(content), path)
        except UntrustedCodeError as error:
            if not trust:
                raise ProtoxError(
                    f"{path} would run pickled code ({error}). If you trust it, pass --trust."
                ) from None
            return Statistics.of(pickle.loads(content), path)


def _attributes(unpickled: Any) -> dict[str, Any]:
    return vars(unpickled).get("state", vars(unpickled))
