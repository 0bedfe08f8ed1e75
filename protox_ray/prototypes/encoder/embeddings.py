"""Every state's embedding, worked out once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.data.states import StoredStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.progress import bar
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.rollouts.recording import STEPS_PER_PART

# Applies an encoder to each piece of the demonstrations, and gives the embeddings in order.
EncodeAll = Callable[[Callable[[StoredStates], np.ndarray], Sequence[Any]], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Embeddings:
    """`embeddings[rows]` gives (rows, width). `index` has each row's place in the `table`."""

    table: np.ndarray
    index: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.table[self.index[rows]]


@dataclass(frozen=True)
class Embedder:
    """Where states are embedded. On a GPU, `encode_all` must stay in this process."""

    encode_all: EncodeAll
    device: str = "cpu"

    def __call__(self, encoder: Encoder, data: Trajectories) -> Embeddings:
        """Frames pass through a piece at a time. Where most are repeats, each passes once."""
        states, index = data.states(), data.states().identities()
        _, distinct = np.unique(index, return_index=True)
        pieces: Sequence[Any]
        if 2 * len(distinct) < len(data):
            states = states.only(distinct)
            pieces = _pieces(states)
        else:
            index, pieces = np.arange(len(data)), data.parts or _pieces(states)
        table, done = np.empty((len(states), encoder.width), np.float32), 0
        with bar("Embedding", len(states)) as advance:
            for block in self.encode_all(encoder.on(self.device).embed, pieces):
                table[done : done + len(block)] = block
                done += len(block)
                advance(len(block))
        return Embeddings(table, index)


def _pieces(states: StoredStates) -> list[StoredStates]:
    starts = range(0, len(states), STEPS_PER_PART)
    return [states.only(slice(start, start + STEPS_PER_PART)) for start in starts]
