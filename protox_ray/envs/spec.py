"""An environment as plain data, so that any process can make its own copy."""

import os
from typing import Any, Literal, Self

import gymnasium
from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from protox_ray.credentials import remember_secrets
from protox_ray.envs.live import Live
from protox_ray.envs.observations.parts import ATARI, Parts
from protox_ray.envs.teams.libraries import kind_of_game
from protox_ray.envs.vector.libraries import is_vector
from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings


class Wrapper(Settings):
    """A wrapper class named as `module:name`, with its keyword arguments."""

    name: str
    args: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class Preprocessing(Settings):
    """What a policy needs done to its observations. It comes with the policy, not the user.

    Attributes:
        atari: Whose Atari wrappers to apply, on an Atari game.
        atari_args: Keyword arguments of Stable-Baselines3's `AtariWrapper`.
        stack: How many of the latest observations are joined into one.
        padding: The observation that stands for steps before the first; zeros by default.
        frames: The parts that a prototype model is shown instead. True stands for Atari's.
        view: What a tree reads in place of the observation: `objects`, or a function's name.
        history: How many earlier steps a tree also reads.
    """

    atari: Literal["gymnasium", "sb3"] = "gymnasium"
    atari_args: dict[str, Any] = {}
    stack: int = Field(1, ge=1, le=64)
    padding: tuple[float, ...] | None = None
    frames: bool | Parts = False
    view: str | None = None
    history: int = Field(0, ge=0, le=32)

    @field_validator("view", mode="wrap")
    @classmethod
    def _with_its_function(cls, value: Any, as_text: ValidatorFunctionWrapHandler) -> str | None:
        return value if isinstance(value, str) else as_text(value)

    @property
    def parts(self) -> Parts | None:
        return ATARI if self.frames is True else self.frames or None

    @property
    def unviewed(self) -> Self:
        """What is done to observations before any view reads them."""
        return self.parse({k: v for k, v in self._given().items() if k not in ("view", "history")})


class EnvSpec(Settings):
    """An environment.

    Attributes:
        id: A Gymnasium id, `module:id`, or a factory as `module:function`. In Python, also an
            environment or a factory itself, which becomes a `Live` id.
        args: Keyword arguments for the environment; `max_episode_steps` sets its time limit.
        wrappers: Applied in order, innermost first.
        feature_names: Names of the numbers in an observation: in order, or by key, row and column.
        action_names: Names of the discrete actions, or of a continuous action's dimensions.
        seats: In a game of several agents, those that the agent takes. Unset, all.
        others: Who plays the rest: an agent, `random`, or one of those for each seat by its name.
    """

    id: str
    args: dict[str, Any] = {}
    wrappers: tuple[Wrapper, ...] = ()
    feature_names: tuple[str, ...] | dict[str | int, Any] | None = None
    action_names: tuple[str, ...] | None = None
    preprocessing: Preprocessing = Preprocessing()
    seats: tuple[str, ...] | None = Field(None, min_length=1)
    others: Any = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        remember_secrets(value)
        return value if isinstance(value, dict | EnvSpec) else {"id": value}

    @field_validator("id", mode="wrap")
    @classmethod
    def _live_or_text(cls, value: Any, as_text: ValidatorFunctionWrapHandler) -> str:
        is_env = isinstance(value, gymnasium.Env) or is_vector(value) or kind_of_game(value)
        if is_env or callable(value):
            return Live.of(value)
        if not isinstance(value, str):
            raise ValueError(
                f"a {type(value).__name__} isn't an environment. Give a Gymnasium id, a "
                "gymnasium.Env, a vector of them, a PettingZoo game, or a function that makes one"
            )
        return value if isinstance(value, Live) else as_text(value)

    @field_validator("seats", mode="before")
    @classmethod
    def _seats_as_text(cls, value: Any) -> Any:
        """A command line gives `a,b`, and a game may call its seats by numbers or any objects."""
        given = value.split(",") if isinstance(value, str) else value
        several = given if isinstance(given, list | tuple) else [given]
        return None if value is None else [str(seat).strip() for seat in several]

    @field_validator("others", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _no_args_once_made(self) -> Self:
        made = isinstance(self.id, Live) and not callable(self.id.source)
        if made and (unused := self.args.keys() - {"max_episode_steps"}):
            raise ValueError(f"{self.id} is already made, so it can't be given {min(unused)}")
        return self


def with_seats(env: Any, settings: dict[str, Any]) -> Any:
    """`env` with the `seats` and `others` that it takes out of a command's `settings`."""
    if env is None or not (keys := settings.keys() & {"seats", "others"}):
        return env
    given = {key: value for key in keys if (value := settings.pop(key)) is not None}
    spec = EnvSpec.parse(env)
    for key in given.keys() & spec.changed():
        raise ProtoxError(f"The setting {key!r} is given twice. Give it once.")
    return spec.replace(**given)
