"""Pixel states: each distinct frame is kept once, and a state is four indices."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from protox_ray.envs.observations.frames import SIDE, STACK


class FrameStore:
    """Numbers distinct frames as they come, and keeps them in a scratch file, not in memory."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, frame: bytes) -> int:
        key = hashlib.sha1(frame, usedforsecurity=False).digest()
        if key not in self._numbers:
            if len(frame) != SIDE * SIDE:
                raise ValueError(f"a frame has {len(frame)} bytes, not {SIDE * SIDE}")
            self._numbers[key] = len(self._numbers)
            self._file.write(frame)
        return self._numbers[key]

    def states(self, steps: Iterable[Sequence[int]], episode: np.ndarray) -> "PixelStates":
        """From the numbers of each step's frames: one frame a step, or a ready stack.

        A step with fewer than four gets the rest from the steps before it, and never from another
        episode: an episode's first frame stands for the time before it.
        """
        stacks = np.empty((len(episode), STACK), np.int64)
        history: list[int] = []
        for row, numbers in enumerate(steps):
            if row == 0 or episode[row] != episode[row - 1]:
                history = [numbers[0]] * STACK
            history = [*history[1 : 1 + STACK - len(numbers)], *numbers]
            stacks[row] = history
        self._file.flush()
        frames = np.memmap(self._file, np.uint8, "r", shape=(len(self._numbers), SIDE, SIDE))
        digest = hashlib.sha256(b"".join(self._numbers) + stacks.tobytes()).hexdigest()
        return PixelStates(np.asarray(frames), stacks, digest)

    def close(self) -> None:
        """The file lasts for as long as the states that were made from it."""
        self._file.close()


@dataclass(frozen=True)
class PixelStates:
    """`states[rows]` gives uint8 stacks (rows, 4, 84, 84), oldest frame first.

    Attributes:
        frames: (distinct, 84, 84).
        stacks: (steps, 4), indices into `frames`. Equal states have equal rows.
        digest: A hash of the contents, for states as they were read.
    """

    frames: np.ndarray
    stacks: np.ndarray
    digest: str = ""

    @classmethod
    def build(cls, steps: Iterable[np.ndarray], episode: np.ndarray) -> "PixelStates":
        """From each step's frames (count, 84, 84)."""
        with closing(FrameStore()) as store:
            numbers = ([store.add(f.tobytes()) for f in frames[-STACK:]] for frames in steps)
            return store.states(numbers, episode)

    def __len__(self) -> int:
        return len(self.stacks)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.frames[self.stacks[rows]]

    def only(self, rows: np.ndarray | slice) -> "PixelStates":
        """Some of the states, sharing these frames."""
        return PixelStates(self.frames, self.stacks[rows])

    def compact(self) -> "PixelStates":
        """The same states in memory, without the frames that none of them uses."""
        used, stacks = np.unique(self.stacks, return_inverse=True)
        return PixelStates(self.frames[used], stacks.reshape(self.stacks.shape))

    def identities(self) -> np.ndarray:
        """A number for each step, shared exactly by the steps whose states are the same."""
        return np.unique(self.stacks, axis=0, return_inverse=True)[1].ravel()

    def hashes(self) -> np.ndarray:
        """Like `identities`, but from the pixels, so that they compare across recordings."""
        digests = (hashlib.sha1(frame, usedforsecurity=False).digest()[:8] for frame in self.frames)
        by_frame = np.frombuffer(b"".join(digests), np.int64)
        return by_frame[self.stacks] @ (1_000_003 ** np.arange(STACK))
