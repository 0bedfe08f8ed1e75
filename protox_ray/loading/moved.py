"""Opening an agent in an environment that it has been moved to, and where it came from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gymnasium import Space

from protox_ray.agents.policy import Agent
from protox_ray.agents.sb3.loading import MismatchError
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.diagnosis.evidence import Recording
from protox_ray.audits.diagnosis.figures import Vocabulary
from protox_ray.audits.diagnosis.worlds import AgentWorld, recording_of
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.settings import plain
from protox_ray.storage import Location

_DATA_SUFFIXES = (".parquet", ".csv", ".tsv", ".npz", ".h5", ".hdf5")


def names_recording(home: str | os.PathLike[str]) -> bool:
    """Whether it is a path, which needn't exist, in place of an environment's id."""
    text = os.fspath(home)
    is_path = text != home or "://" in text or text.startswith(("/", ".", "~"))
    return is_path or Path(text).suffix.lower() in _DATA_SUFFIXES or Location.of(text).exists()


def home_of(home: Any) -> EnvSpec | DataSpec | None:
    is_data = isinstance(home, DataSpec) or (isinstance(home, dict) and "source" in home)
    if is_data or (isinstance(home, str | os.PathLike) and names_recording(home)):
        return DataSpec.parse(home)
    return None if home is None else EnvSpec.parse(home)


@dataclass(frozen=True)
class Move:
    """An agent here, and at home or with a recording from there. Each is opened when it is used."""

    source: AgentSpec
    env: EnvSpec
    origin: EnvSpec | DataSpec | None

    @cached_property
    def home(self) -> AgentWorld | None:
        if not isinstance(self.origin, EnvSpec):
            return None
        seating = {
            key: getattr(self.env, key) for key in {"seats", "others"} & {*self.env.changed()}
        }
        return AgentWorld(open_agent(self.source, self.origin.replace(**seating)))

    @cached_property
    def here(self) -> AgentWorld:
        return self.with_arguments(())

    @cached_property
    def data(self) -> Trajectories | None:
        if not isinstance(self.origin, DataSpec):
            return None
        if not Location.of(self.origin.source).exists():
            raise ProtoxError(
                f"{self.origin.source} doesn't exist. Give --home an environment or a recording."
            )
        return load_data(self.origin)

    @cached_property
    def recording(self) -> Recording | None:
        return None if self.data is None else recording_of(self.data, self.here)

    def with_arguments(self, names: Sequence[str]) -> AgentWorld:
        """Here, with home's values of these arguments."""
        at_home = self.origin.args if isinstance(self.origin, EnvSpec) else {}
        arguments = {key: value for key, value in self.env.args.items() if key not in names}
        arguments |= {key: value for key, value in at_home.items() if key in names}
        agent = self._opened(self.env.replace(args=arguments))
        if self.home and _shapes(agent.interface) != _shapes(self.home.agent.interface):
            raise ProtoxError(
                f"{self.env.id} has {_shapes(agent.interface)}, and home has "
                f"{_shapes(self.home.agent.interface)}. Wrap it so that they agree."
            )
        return AgentWorld(agent)

    def _opened(self, env: EnvSpec) -> Agent:
        """Other bounds would have any other command refuse it, and they may be the very cause."""
        home = self.home and self.home.agent
        try:
            return open_agent(self.source, env, quiet=home is not None)
        except ProtoxError as error:
            if home and not (home.interface.view or home.interface.seating):
                env = env.replace(preprocessing=home.interface.spec.preprocessing)
                return replace(home, interface=inspect_env(env))
            if isinstance(error, MismatchError):
                return open_agent(self.source.replace(allow_mismatch=True), env)
            raise

    @property
    def known_spaces(self) -> tuple[Space, Space] | None:
        """The observations and actions that the agent expects, if anything tells."""
        if self.home:
            return self.home.raw.observation_space, self.home.raw.action_space
        trained = self.here.agent.policy.trained_on
        return trained.spaces if trained and not trained.is_measured.any() else None

    @property
    def vocabulary(self) -> Vocabulary:
        """Unless the user gave names they are home's: a wrapper may have cost here its own."""
        here = self.here.raw
        home = self.home.raw if self.home else self.data or here
        features, actions = here.features or (), here.actions
        if not self.env.feature_names and len(home.features or ()) == len(features):
            features = home.features or ()
        if not self.env.action_names and len(home.actions) == len(actions):
            actions = home.actions
        return Vocabulary([f.name for f in features], actions.names, self._differing_arguments())

    def _differing_arguments(self) -> dict[str, tuple[Any, Any]]:
        if not isinstance(self.origin, EnvSpec) or self.origin.id != self.env.id:
            return {}
        ours, theirs = self.env.args, self.origin.args
        pairs = {key: (plain(ours.get(key)), plain(theirs.get(key))) for key in ours | theirs}
        return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _shapes(interface: Interface) -> str:
    features = interface.original.features
    return f"{f'{len(features)} features' if features else 'pictures'} and {interface.actions}"
