"""Stored states: each distinct plane of a picture is kept once, and a state holds indices."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from protox_ray.data.frame_store import FrameFile, FrameStore, as_numbers, key_of
from protox_ray.envs.observations.frames import converted, on_our_scale, on_their_scale
from protox_ray.envs.observations.parts import Camera, Parts, States
from protox_ray.errors import ProtoxError

# Workers are sent this much of pictures, so that they needn't share a disk with this process.
SENT_BYTES = 2**30


@dataclass(frozen=True)
class PixelStates:
    """One camera's pictures. `pixels[rows]` gives (rows, *camera.shape).

    Attributes:
        frames: (distinct, height, width): grey frames, or single colours of frames.
        stacks: (steps, planes), indices into `frames`. Equal pictures have equal rows.
        digest: A hash of the contents, for pictures as they were read.
    """

    frames: np.ndarray | FrameFile
    stacks: np.ndarray
    digest: str = ""

    @classmethod
    def of(cls, camera: Camera, steps: Iterable[np.ndarray], episode: np.ndarray) -> Self:
        """From each step's newest frames (count, colours, height, width), as `camera` sees them."""
        store = FrameStore(camera.height, camera.width)
        numbers = (
            [store.add(p) for frame in frames[-camera.stack :] for p in converted(frame, camera)]
            for frames in steps
        )
        return cls.stacked(store, numbers, episode, camera)

    @classmethod
    def stacked(
        cls,
        store: FrameStore,
        steps: Iterable[Sequence[int]],
        episode: np.ndarray,
        camera: Camera,
    ) -> Self:
        """From the numbers in `store` of each step's newest planes: a frame's, or more.

        A step with less than a stack gets the rest from the steps before it, and never from
        another episode: an episode's first frame stands for the time before it.
        """
        stacks = np.empty((len(episode), camera.shape[0]), np.int64)
        history: list[int] = []
        for row, numbers in enumerate(steps):
            if row == 0 or episode[row] != episode[row - 1]:
                history = [*numbers[: camera.colours]] * camera.stack
            history = [*history[camera.colours :], *numbers[-camera.colours :]]
            history[-len(numbers) :] = numbers
            stacks[row] = history
        digest = hashlib.sha256(b"".join(store.numbers) + stacks.tobytes()).hexdigest()
        return cls(store.frames(), stacks, digest)

    def __len__(self) -> int:
        return len(self.stacks)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.frames[self.stacks[rows]]

    def only(self, rows: np.ndarray | slice) -> "PixelStates":
        """Some of the pictures, sharing these frames."""
        return PixelStates(self.frames, self.stacks[rows])

    def compact(self, room: int = SENT_BYTES) -> "PixelStates":
        """The same pictures without unused frames. Past `room` bytes, they stay in their file."""
        used, stacks = np.unique(self.stacks, return_inverse=True)
        size = len(used) * prod(self.frames.shape[1:]) * self.frames.dtype.itemsize
        if isinstance(self.frames, FrameFile) and size > room:
            return self
        return PixelStates(self.frames[used], stacks.reshape(self.stacks.shape))

    def identities(self) -> np.ndarray:
        """A number for each step, shared exactly by the steps whose pictures are the same."""
        return np.unique(self.stacks, axis=0, return_inverse=True)[1].ravel()

    def hashes(self) -> np.ndarray:
        """Like `identities`, but from the pixels, so that they compare across recordings."""
        frames = self.frames
        keys = frames.keys if isinstance(frames, FrameFile) else as_numbers(map(key_of, frames))
        return _combined(keys[self.stacks])


def _combined(hashes: np.ndarray) -> np.ndarray:
    return hashes @ (1_000_003 ** np.arange(hashes.shape[1]))


@dataclass(frozen=True)
class StoredStates:
    """Any number of states. `stored[rows]` gives a batch of `States`.

    Attributes:
        cameras: The pictures of each of the parts' cameras.
        numbers: (steps, features), those beside them.
    """

    parts: Parts
    cameras: tuple[PixelStates, ...]
    numbers: np.ndarray

    @classmethod
    def of(
        cls, parts: Parts, cameras: Iterable[PixelStates], numbers: np.ndarray | None = None
    ) -> Self:
        pictures = tuple(cameras)
        if numbers is None or not parts.numbers:
            numbers = np.empty((len(pictures[0]), 0), np.float32)
        return cls(parts, pictures, numbers.astype(np.result_type(numbers, np.float32)))

    @property
    def digest(self) -> str:
        """A hash of the pictures, for states as they were read."""
        return "".join(camera.digest for camera in self.cameras)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> States:
        """One row is still a batch."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return States(tuple(camera[rows] for camera in self.cameras), self.numbers[rows])

    def seen_by(self, parts: Parts, episode: np.ndarray, source: str) -> "StoredStates":
        """These states as a model with other `parts` sees them."""
        places = parts.cameras_among([camera.name for camera in self.parts.cameras])
        columns = parts.numbers_among(self.parts.numbers)
        if places is None or columns is None:
            raise ProtoxError(
                f"The model sees {parts!s:.300}, and {source} has {self.parts!s:.300}."
            )
        pairs = zip(parts.cameras, places, strict=True)
        cameras = [self._converted(place, camera, episode) for camera, place in pairs]
        return StoredStates.of(parts, cameras, self.numbers[:, columns])

    def _converted(self, place: int, wanted: Camera, episode: np.ndarray) -> PixelStates:
        own, pixels = self.parts.cameras[place], self.cameras[place]
        rescaled = own.levels and wanted.levels and own.levels != wanted.levels
        fits = (own.shape, own.colours) == (wanted.shape, wanted.colours)
        if fits and not rescaled and (wanted.levels or pixels.frames.dtype == np.uint8):
            return pixels
        count = own.stack if own.own_stack else 1
        steps = (
            pixels[row].reshape(own.stack, -1, *own.shape[1:])[-count:] for row in range(len(self))
        )
        if rescaled:
            steps = (on_our_scale(on_their_scale(s, own.levels), wanted.levels) for s in steps)
        return PixelStates.of(wanted, steps, episode)

    def only(self, rows: np.ndarray | slice) -> "StoredStates":
        """Some of the states, sharing these frames."""
        cameras = tuple(camera.only(rows) for camera in self.cameras)
        return StoredStates(self.parts, cameras, self.numbers[rows])

    def compact(self, room: int = SENT_BYTES) -> "StoredStates":
        """The same states, to send to a worker."""
        each = room // len(self.cameras)
        return replace(self, cameras=tuple(camera.compact(each) for camera in self.cameras))

    def identities(self) -> np.ndarray:
        """A number for each step, shared exactly by the steps whose states are the same."""
        columns = np.hstack([*(camera.stacks for camera in self.cameras), self._number_bits()])
        return np.unique(columns, axis=0, return_inverse=True)[1].ravel()

    def hashes(self) -> np.ndarray:
        """Like `identities`, but from the contents, so that they compare across recordings."""
        hashes = [camera.hashes() for camera in self.cameras]
        return _combined(np.column_stack([*hashes, self._number_bits()]))

    def _number_bits(self) -> np.ndarray:
        return (self.numbers.astype(np.float64) + 0.0).view(np.int64)  # −0 is 0


class StateStore:
    """Gathers states as they come. Their pictures wait in scratch files, not in memory."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._stores = [FrameStore(c.height, c.width) for c in parts.cameras]
        self._stacks: list[list[np.ndarray]] = [[] for _ in parts.cameras]
        self._numbers: list[np.ndarray] = []

    def add(self, states: States | StoredStates) -> None:
        """Stored states, such as a worker's episode, cost a hash for each distinct plane only."""
        for place, (store, stacks) in enumerate(zip(self._stores, self._stacks, strict=True)):
            if isinstance(states, StoredStates):
                pixels = states.cameras[place]
                used, index = np.unique(pixels.stacks, return_inverse=True)
                numbers = np.array([store.add(pixels.frames[number]) for number in used])
                stacks.append(numbers[index].reshape(pixels.stacks.shape))
            else:
                planes = states.pictures[place]
                stacks.append(np.array([list(map(store.add, state)) for state in planes]))
        self._numbers.append(states.numbers)

    def states(self) -> StoredStates:
        """Nothing can be added afterwards."""
        pairs = zip(self._stores, self._stacks, strict=True)
        cameras = [PixelStates(store.frames(), np.concatenate(stacks)) for store, stacks in pairs]
        return StoredStates.of(self._parts, cameras, np.concatenate(self._numbers))
