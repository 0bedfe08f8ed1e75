"""Carrying a user's environments from the driver to its workers."""

import pickle
from dataclasses import dataclass

import cloudpickle
import gymnasium

from protox_ray.imports import LocalCode


@dataclass(frozen=True)
class UserSetup:
    """The user's code, and the Gymnasium registrations that a worker wouldn't make by itself."""

    code: LocalCode
    registration: bytes

    @classmethod
    def gather(cls, env_id: str | None) -> "UserSetup":
        """With `module:id` the worker imports the module, which registers the id."""
        return cls(LocalCode.gather(), cloudpickle.dumps(gymnasium.registry.get(env_id or "")))

    def install(self) -> None:
        self.code.install()
        registered = pickle.loads(self.registration)
        # A game is left to ale-py, which registers it as it loads.
        if registered and not str(registered.entry_point).startswith("ale_py"):
            gymnasium.registry[registered.id] = registered
