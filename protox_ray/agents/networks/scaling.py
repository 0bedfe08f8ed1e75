"""`VecNormalize` statistics for a network. SB3's export leaves them out of its file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gymnasium import Space

from protox_ray.agents.networks.feeds import parts_in
from protox_ray.agents.normalization import Scaler, holds_vecnormalize, read_vecnormalize
from protox_ray.agents.spec import AgentSpec
from protox_ray.errors import ProtoxError


@dataclass(frozen=True)
class Scaling:
    """The scaler of each part of a state, with that part's columns."""

    file: Path
    scalers: Sequence[tuple[slice, Scaler]]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        scaled = states.astype(np.float32)
        for columns, scaler in self.scalers:
            part = states[:, columns]
            scaled[:, columns] = scaler(part.reshape(-1, *scaler.mean.shape)).reshape(part.shape)
        return scaled


def scaling_for(network: Path, agent: AgentSpec, space: Space) -> Scaling | None:
    """A graph may have its statistics built in, so those that lie beside it are asked about."""
    if agent.vecnormalize:
        return _read(Path(agent.vecnormalize).expanduser(), space, trust=agent.trust)
    beside = [] if agent.vecnormalize is False else sorted(network.parent.glob("*.pkl"))
    for file in filter(holds_vecnormalize, beside):
        fitting = None
        with suppress(ProtoxError):  # those of another task
            fitting = _read(file, space, trust=False)
        if fitting and fitting.scalers:
            raise ProtoxError(
                f"{network} lies beside the statistics {file.name}, and doesn't say whether it "
                f"needs them. Pass --vecnormalize {file}, or --vecnormalize none if it scales its "
                "own inputs or was trained without."
            )
    return None


def _read(file: Path, space: Space, *, trust: bool) -> Scaling:
    parts = {part.keys[0] if part.keys else None: part for part in parts_in(space)}
    scalers = read_vecnormalize(file, trust=trust).scalers
    for key, scaler in scalers.items():
        if key not in parts or parts[key].space.shape != scaler.mean.shape:
            raise ProtoxError(
                f"{file} holds statistics of shape {scaler.mean.shape}, which don't fit the "
                "agent's observations. Pass the right file with --vecnormalize."
            )
    return Scaling(file, [(parts[key].columns, scaler) for key, scaler in scalers.items()])
