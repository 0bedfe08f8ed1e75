"""An environment as plain data, so that any process can make its own copy."""

from typing import Any, Literal

from pydantic import Field, model_validator

from protox_ray.settings import Settings

DEFAULT_STEP_CAP = 10_000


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
        frames: Show the last four 84×84 grey frames instead, as prototype models need.
    """

    atari: Literal["gymnasium", "sb3"] = "gymnasium"
    atari_args: dict[str, Any] = {}
    stack: int = Field(1, ge=1, le=64)
    padding: tuple[float, ...] | None = None
    frames: bool = False


class EnvSpec(Settings):
    """An environment.

    Attributes:
        id: A Gymnasium id, `module:id`, or a factory as `module:function`.
        args: Keyword arguments for the environment; `max_episode_steps` sets its time limit.
        wrappers: Applied in order, innermost first.
        feature_names: Names of the numbers in an observation.
        action_names: Names of the discrete actions, or of a continuous action's dimensions.
    """

    id: str
    args: dict[str, Any] = {}
    wrappers: tuple[Wrapper, ...] = ()
    feature_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None
    preprocessing: Preprocessing = Preprocessing()

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        if not isinstance(value, str | dict | EnvSpec):
            raise ValueError(
                f"Can't use a {type(value).__name__} as an environment, since each worker makes "
                "its own. Give its Gymnasium id, or module:name for a function that makes it"
            )
        return {"id": value} if isinstance(value, str) else value
