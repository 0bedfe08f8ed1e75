"""The loaders of the Python API."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from protox_ray.agents.policy import Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories, check_finite
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.loading.agents import open_agent
from protox_ray.loading.models import is_model, load_model
from protox_ray.storage import Location


@dataclass(frozen=True)
class _CheckedPolicy:
    """Refuses states that a policy would misread. `width` is None where it takes pictures."""

    _policy: Policy = field(repr=False)
    _width: int | None

    def act(self, states: ArrayLike) -> np.ndarray:
        with failing_as("Can't make one array of these states"):
            batch = np.asarray(states)
        if batch.dtype.kind not in "biuf":
            raise ProtoxError(f"`act` takes an array of numbers, not of {batch.dtype}.")
        if self._width and batch.shape[1:] != (self._width,):
            raise ProtoxError(
                f"`act` takes a batch of shape (n, {self._width}), not {batch.shape}. "
                "For one state, pass [state]."
            )
        check_finite(batch, "state", "act")
        return self._policy.act(batch)


def load_policy(agent: Any, env: Any = None) -> _CheckedPolicy:
    """Any agent, tree or prototype model, as an object whose `act(states)` takes a batch.

    Args:
        agent: Whatever `--agent` takes, a callable, or a dict of `source` and agent settings.
        env: The environment whose spaces the agent needs. Our own models need none.
    """
    spec = AgentSpec.parse(agent)
    if env is not None:
        opened = open_agent(spec, EnvSpec.parse(env))
        return _CheckedPolicy(opened.policy, len(opened.interface.features or ()) or None)
    place = Location.of(spec.name)
    if not isinstance(spec.source, str) or (place.exists() and not is_model(place)):
        raise ProtoxError(f"{spec.name} needs its environment to be loaded. Pass `env`.")
    model = load_model(place)
    return _CheckedPolicy(model, model.width)


def load_trajectories(data: Any) -> Trajectories:
    """Demonstrations, ordered by episode and step.

    The result has the arrays `episode`, `step`, `action` and, where there are numbers,
    `observation`. Where there are pictures, `pixels[rows]` gives uint8 (rows, 4, 84, 84).
    What there isn't is None.

    Args:
        data: Whatever `--data` takes, or a dict of `source` and data settings.
    """
    return load_data(DataSpec.parse(data))
