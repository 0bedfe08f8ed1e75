"""What our own explanations have in common, beyond being policies."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from protox_ray.agents.policy import Agent, Policy
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.nearest import NearestFeature
from protox_ray.envs.observations.parts import Parts
from protox_ray.envs.spec import EnvSpec


class Model(Policy):
    """A tree or a prototype model. A new kind is a subclass, and a row in `loading/models.py`."""

    if TYPE_CHECKING:  # a dataclass would take a real property for its field's default

        @property
        def actions(self) -> Actions: ...

    @property
    def width(self) -> int | None:
        """How many numbers a state has, unless it is pictures."""
        return None

    @property
    def parts(self) -> Parts | None:
        """The cameras and numbers of a state that has pictures."""
        return None

    @property
    def nearest(self) -> tuple[NearestFeature, ...]:
        """The last of those numbers, which it works out itself from a list of objects."""
        return ()

    def trusted(self, source: str) -> "Model":
        """Itself with any code that its files name imported, as only `--trust` allows."""
        return self

    @abstractmethod
    def states_in(self, data: Trajectories) -> Any:
        """Every row of `data` as this model reads it: a batch, which an array of rows indexes."""

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """What is stored, by name."""

    @abstractmethod
    def as_agent(self, env: EnvSpec, source: str, digest: str) -> Agent:
        """Itself set up to play in `env`, or a refusal that calls it `source`."""
