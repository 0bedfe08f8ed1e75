"""Demonstrations as the user names them, and what a model needs of them."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.parts import Camera
from protox_ray.envs.observations.spaces import MIN_PICTURE_SIDE
from protox_ray.settings import Settings


class DataSpec(Settings):
    """Where demonstrations are, and what can't be read from their files.

    Attributes:
        source: A file, a folder, a `pyarrow.fs` URI, or the id of a local Minari dataset.
        actions: Whether actions are choices or quantities, where whole numbers could be either.
        decimal: A table's decimal mark, where its numbers could be read either way.
        feature_columns: The columns or arrays that the agent saw, where their names don't tell.
        leave_out: Columns or arrays to read the file without.
        categories: A table's columns whose whole numbers are codes, and no amounts.
        episode_column: The one marker of episodes to go by, and to take literally.
        layout: What the arrays' first axes count: (steps), (episodes, steps), or
            (steps, environments).
        channels: What a picture's short axis holds.
        stack: How many of the latest frames a state has.
        longest_side: Larger pictures are shrunk to this many pixels.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)  # pandas names columns 0, 1, 2

    source: str
    actions: Literal["discrete", "continuous", "one-hot"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8"
    feature_columns: tuple[str, ...] | None = Field(None, min_length=1)
    action_columns: tuple[str, ...] | None = Field(None, min_length=1)
    leave_out: tuple[str, ...] | None = Field(None, min_length=1)
    categories: tuple[str, ...] | None = Field(None, min_length=1)
    episode_column: str | None = None
    layout: Literal["steps", "episodes", "environments"] | None = None
    channels: Literal["grey", "rgb", "rgba"] | None = None
    stack: int | None = Field(None, ge=1, le=64)
    longest_side: int | None = Field(None, ge=MIN_PICTURE_SIDE)
    feature_names: tuple[str, ...] | dict[str | int, Any] | None = None
    action_names: tuple[str, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike | dict | DataSpec):
            raise ValueError(
                f"Can't use a {type(value).__name__} as demonstrations. Save them, as with "
                "numpy.savez(file, observations=…, actions=…), and give the file's path"
            )
        return value if isinstance(value, dict) else {"source": value}

    @field_validator("feature_columns", "action_columns", "leave_out", "categories", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value

    def as_asked(self, camera: Camera) -> Camera:
        """A file's camera, with the stack and the size that these settings ask for."""
        if self.stack not in (None, camera.stack):
            camera = camera.replace(stack=self.stack, own_stack=False)
        return camera.shrunk(self.longest_side) if self.longest_side else camera


@dataclass(frozen=True)
class Needs:
    """What a finished model asks of demonstrations. It can do without their actions.

    Attributes:
        actions: The model's.
        features: The names of a tree's.
        used: Those of them that it reads.
        with_actions: Whether the agent's actions are wanted, if they are there.
    """

    actions: Actions
    features: tuple[str, ...] = ()
    used: tuple[str, ...] = ()
    with_actions: bool = True
