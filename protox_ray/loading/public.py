"""The loaders of the Python API."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.agents.policy import Agent, Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories, check_finite
from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.envs.masks import checked_mask
from protox_ray.envs.observations.nearest import NearestFeature, nearest_in, with_nearest
from protox_ray.envs.observations.parts import Parts
from protox_ray.envs.observations.reading import from_observations
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.loading.agents import open_agent
from protox_ray.loading.held import HeldModel, model_of
from protox_ray.loading.models import is_model
from protox_ray.progress import log
from protox_ray.storage import Location


@dataclass(repr=False, eq=False)
class LoadedPolicy:
    """What `load_policy` gives. It refuses states that the policy would misread.

    Attributes:
        _width: None where it takes pictures.
        _as_agent: Sets it up in an environment, so that it is accepted wherever a path is.
        _nearest: The last of its features, which it works out from the others.
        _parts: Those of a prototype model.
        _episodes: For a policy with memory, what plays the episodes that are under way.
    """

    _name: str
    _policy: Policy
    _actions: Actions
    _width: int | None
    _as_agent: Callable[[EnvSpec], Agent]
    _nearest: tuple[NearestFeature, ...] = ()
    _parts: Parts | None = None
    _episodes: list[Policy] = field(default_factory=list)
    _finite_only: bool = True

    def __repr__(self) -> str:
        return f"<policy {self._name}>"

    def act(self, states: Any, masks: ArrayLike | None = None) -> np.ndarray:
        """An action for each state.

        For a policy with memory, each row is an episode of its own, and each call is the next step
        of those episodes, until `reset()`.

        Args:
            masks: For each state, which actions are allowed. An agent that never knew of masks
                ignores them.
        """
        batch: Any = (
            from_observations(states, self._parts)
            if self._parts
            else with_nearest(self._checked_states(states), self._nearest)
        )
        flags = None if masks is None else self._checked_masks(masks, len(batch))
        if not self._policy.remembers:
            return self._policy.act(batch, flags)
        self._episodes = self._episodes or _started(self._policy, len(batch))
        if len(batch) != len(self._episodes):
            raise ProtoxError(
                f"This policy has a memory, and is in {len(self._episodes)} episode(s), so `act` "
                f"takes a row for each, not {len(batch)}. Call `reset()` to start new ones."
            )
        return np.concatenate(
            [
                episode.act(batch[[row]], None if flags is None else flags[[row]])
                for row, episode in enumerate(self._episodes)
            ]
        )

    def reset(self) -> None:
        """Forget the episodes so far: the next `act` starts new ones."""
        self._episodes = []

    def _checked_states(self, states: ArrayLike) -> np.ndarray:
        with failing_as("Can't make one array of these states"):
            batch = np.asarray(states)
        if batch.dtype.kind not in "biuf":
            raise ProtoxError(f"`act` takes an array of numbers, not of {batch.dtype}.")
        if self._width and batch.shape[1:] != (width := self._width - len(self._nearest),):
            raise ProtoxError(
                f"`act` takes a batch of shape (n, {width}), not {batch.shape}. "
                "For one state, pass [state]."
            )
        if self._finite_only:
            check_finite(batch, "state", "act", or_infinite=True)
        return batch

    def _checked_masks(self, masks: ArrayLike, count: int) -> np.ndarray:
        if not isinstance(self._actions, DiscreteActions):
            raise ProtoxError("Masks are for discrete actions, and this policy's are continuous.")
        with failing_as("Can't use these masks"):
            flags, shape = np.asarray(masks), (count, self._actions.mask_size)
            if flags.shape != shape:
                raise ProtoxError(f"`act` takes masks of shape {shape}, not {flags.shape}.")
            for mask in np.unique(flags, axis=0):
                checked_mask(mask, self._actions)
        return flags.astype(bool)


def _started(policy: Policy, episodes: int) -> list[Policy]:
    """A policy for each new episode. A user's callable has one memory, and so has to be copied."""
    if policy.plays_side_by_side or episodes == 1:
        return [policy.start(1) for _ in range(episodes)]
    assert isinstance(policy, FunctionPolicy)
    return [policy.copied().start(1) for _ in range(episodes)]


def load_policy(agent: Any, env: Any = None) -> LoadedPolicy:
    """Any agent, tree or prototype model, as an object whose `act(states)` takes a batch.

    Args:
        agent: Whatever `--agent` takes, a live object, or a dict of `source` and agent settings.
        env: The environment whose spaces the agent needs. Our own models need none.
    """
    spec = AgentSpec.parse(agent)
    if env is not None:
        home = EnvSpec.parse(env)
        opened = open_agent(spec, home)
        for caution in opened.cautions:  # there is no result to store them with
            log.warning(caution)
        interface, again = opened.interface, partial(_opened_again, opened, spec, home)
        width = len(interface.features or ()) or None
        nearest = nearest_in(interface.features or ())
        return LoadedPolicy(spec.name, opened.policy, interface.actions, width, again, nearest)
    if isinstance(spec.source, LoadedPolicy):
        return replace(spec.source, _episodes=[])
    place = Location.of(spec.name)
    is_ours = isinstance(spec.source, str) and (is_model(place) or not place.exists())
    if not (is_ours or isinstance(spec.source, HeldModel)):
        raise ProtoxError(f"{spec.name} needs its environment to be loaded. Pass `env`.")
    model = model_of(spec.source)
    as_agent = HeldModel(model, spec.name)._as_agent
    return LoadedPolicy(
        spec.name, model, model.actions, model.width, as_agent, model.nearest, model.parts
    )


def _opened_again(opened: Agent, spec: AgentSpec, home: EnvSpec, env: EnvSpec) -> Agent:
    """How an agent is fed depends on the environment, so another one needs its files again."""
    return opened if env == home else open_agent(spec, env, quiet=True)


def load_trajectories(data: Any) -> Trajectories:
    """Demonstrations, ordered by episode and step.

    The result has the arrays `episode`, `step`, `action` and, where there are numbers,
    `observation`. Where there are pictures, `pixels[rows]` gives the first camera's planes.
    What there isn't is None.

    Args:
        data: Whatever `--data` takes, or a dict of `source` and data settings.
    """
    return load_data(DataSpec.parse(data))
