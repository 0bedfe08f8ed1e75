"""An observation as a prototype model sees it: the pictures of some cameras, and named numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from pydantic import Field

from protox_ray.envs.observations.spaces import Feature
from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings


class Camera(Settings):
    """One part of an observation that is a picture, or a stack of them.

    Attributes:
        colours: The planes of one frame: 1 for grey, 3 for red, green and blue.
        stack: How many frames a state has.
        own_stack: Whether the observation holds that stack. If not, it is made of each step's
            newest frame, and an episode's first frame stands for the time before it.
        levels: The agent's numbers for black and for white, where its pixels aren't bytes.
        layout: The shape in which the agent gets it, where that is known and isn't `shape`.
    """

    name: str
    height: int = Field(ge=1)
    width: int = Field(ge=1)
    colours: int = Field(ge=1)
    stack: int = Field(ge=1)
    own_stack: bool = True
    levels: tuple[float, float] | None = None
    layout: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """(planes, height, width): frame after frame from the oldest, each colour by colour."""
        return self.stack * self.colours, self.height, self.width

    def shown(self, planes: np.ndarray) -> np.ndarray:
        """The newest frame of (…, planes, height, width) for people: bytes, in grey or RGB."""
        frame = planes[..., -self.colours :, :, :]
        if frame.dtype != np.uint8:  # an unbounded picture may lie past black and white
            black, white = min(frame.min(), 0), max(frame.max(), 255)
            frame = np.rint((frame - black) * (255 / (white - black))).astype(np.uint8)
        return (
            np.moveaxis(frame[..., :3, :, :], -3, -1) if self.colours > 2 else frame[..., 0, :, :]
        )

    def shrunk(self, longest_side: int) -> Self:
        if (scale := longest_side / max(self.height, self.width)) >= 1:
            return self
        height, width = (max(1, round(side * scale)) for side in (self.height, self.width))
        return self.replace(height=height, width=width, layout=None)

    def __str__(self) -> str:
        kind = {1: "grey", 3: "colour"}.get(self.colours, f"{self.colours}-channel")
        frames = f"{self.stack} {kind} frames" if self.stack > 1 else f"a {kind} frame"
        return f"{self.name} ({frames} of {self.height}×{self.width})"


@dataclass(frozen=True)
class States:
    """A batch of states.

    Attributes:
        pictures: (batch, *camera.shape) for each camera, on the scale 0..255. They are uint8, or
            float32 where the agent sees finer steps.
        numbers: (batch, features), in raw units. There may be no features.
    """

    pictures: tuple[np.ndarray, ...]
    numbers: np.ndarray

    @classmethod
    def joined(cls, batches: Sequence["States"]) -> Self:
        by_camera = zip(*(batch.pictures for batch in batches), strict=True)
        numbers = np.concatenate([batch.numbers for batch in batches])
        return cls(tuple(map(np.concatenate, by_camera)), numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "States":
        """One row is still a batch."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return States(tuple(pictures[rows] for pictures in self.pictures), self.numbers[rows])


class Parts(Settings):
    """What a state consists of. A category is a flag for each value, as it is for a tree."""

    cameras: tuple[Camera, ...] = Field(min_length=1)
    numbers: tuple[Feature, ...] = ()

    @property
    def is_one_camera(self) -> bool:
        return len(self.cameras) == 1 and not self.numbers

    def cameras_among(self, offered: Sequence[str]) -> list[int] | None:
        """Where each camera is among these names. A lone one may have any name.

        Files and environments give a camera different prefixes, so its last word will also do.
        """
        if len(self.cameras) == len(offered) == 1:
            return [0]
        for shortened in (str.lower, lambda name: name.lower().rpartition(".")[2]):
            names, wanted = [*map(shortened, offered)], [shortened(c.name) for c in self.cameras]
            if all(names.count(name) == wanted.count(name) == 1 for name in wanted):
                return list(map(names.index, wanted))
        return None

    def numbers_among(self, offered: Sequence[Feature]) -> list[int] | None:
        """Where each number is among these: by name, or else in order where that is safe.

        It is safe if they are the same places in an observation, or if one array holds them all.
        """
        places = {feature.name.lower(): place for place, feature in enumerate(offered)}
        if all(feature.name.lower() in places for feature in self.numbers):
            return [places[feature.name.lower()] for feature in self.numbers]
        ours, theirs = ([feature.path for feature in side] for side in (self.numbers, offered))
        arrays = {tuple(key for key in path if isinstance(key, str)) for path in theirs}
        in_order = len(ours) == len(theirs) and (ours == theirs or len(arrays) == 1)
        return list(range(len(ours))) if in_order else None

    def states(self, batch: States | np.ndarray) -> States:
        """Checked states, also from one camera's array, or from rows of all parts end to end."""
        shapes = [*(camera.shape for camera in self.cameras), (len(self.numbers),)]
        ends = np.cumsum([prod(shape) for shape in shapes])
        if isinstance(batch, States):
            arrays = [*batch.pictures, batch.numbers]
        elif batch.shape[1:] == (ends[-1],) and not self.is_one_camera:
            blocks = zip(np.split(batch, ends[:-1], axis=1), shapes, strict=True)
            arrays = [block.reshape(len(batch), *shape) for block, shape in blocks]
            for place, camera in enumerate(self.cameras):
                arrays[place] = arrays[place].astype(np.float32 if camera.levels else np.uint8)
        else:
            arrays = [batch, np.empty((len(batch), 0), np.float32)]
        pairs = zip(arrays, self.cameras, strict=False)
        # Floats where bytes are due are likely on another scale, and would pass for black.
        typed = all(array.dtype == np.uint8 or camera.levels for array, camera in pairs)
        if not typed or [array.shape[1:] for array in arrays] != shapes:
            given = " and ".join(f"{array.dtype} {array.shape}" for array in arrays if array.size)
            wanted = [f"uint8 (batch, {str(camera.shape)[1:]}" for camera in self.cameras]
            wanted += [f"{len(self.numbers)} numbers"] * bool(self.numbers)
            raise ProtoxError(f"A prototype model takes {' and '.join(wanted)}, not {given}.")
        return States(tuple(arrays[:-1]), arrays[-1])

    def __str__(self) -> str:
        return ", ".join([*map(str, self.cameras), *(feature.name for feature in self.numbers)])


# What a lone picture is called, having no key.
PICTURE = "picture"
# How many frames show what moves, where no agent's own stack says.
USUAL_STACK = 4
# How Atari's screens are preprocessed. Models and recordings that name no parts have these.
ATARI = Parts(
    cameras=(Camera(name=PICTURE, height=84, width=84, colours=1, stack=4, own_stack=False),)
)
