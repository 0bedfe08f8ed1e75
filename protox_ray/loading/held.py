"""Models that a user holds in memory, which are accepted wherever a model's path is."""

import hashlib
import os
from typing import Any

from protox_ray.agents.model import Model
from protox_ray.agents.policy import Agent
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.models import load_model
from protox_ray.storage import Location


class HeldModel:
    """A public object around one of our models, whose own methods stay private.

    Attributes:
        _figures: Those of the last time that it was measured, as in a `result.json`.
    """

    _figures: dict[str, Any] | None = None

    def __init__(self, model: Model, name: str | None = None) -> None:
        self._model, self._name = model, name

    def _as_agent(self, env: EnvSpec) -> Agent:
        """It may have no files, so its digest is of those that it would have."""
        digest = hashlib.sha256(b"".join(self._model.files().values())).hexdigest()
        return self._model.as_agent(env, self._name or repr(self), digest)


GivenModel = HeldModel | str | os.PathLike[str]


def model_of(given: GivenModel) -> Model:
    if isinstance(given, HeldModel):
        return given._model
    if isinstance(loaded := getattr(given, "_policy", None), Model):  # what `load_policy` gave
        return loaded
    if not isinstance(given, str | os.PathLike):
        raise ProtoxError(
            f"Can't use a {type(given).__name__} as a model. Give its path, which a result has as "
            "`.folder`, or what `load_tree` gave."
        )
    return load_model(Location.of(given))
