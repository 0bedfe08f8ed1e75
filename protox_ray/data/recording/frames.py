"""The columns of a recording that hold a camera's pictures, without loss.

`frame` has each step's newest frame. `earlier_frames` has the rest of its stack, but only where
that doesn't follow from the steps before. A second camera's are `frame_1` and `earlier_frames_1`.
"""

import numpy as np
import pyarrow as pa

from protox_ray.data.frame_store import FrameStore
from protox_ray.data.states import PixelStates
from protox_ray.envs.observations.parts import Camera


def column_names(place: int) -> tuple[str, str]:
    suffix = f"_{place}" if place else ""
    return f"frame{suffix}", f"earlier_frames{suffix}"


def _stored_type(camera: Camera) -> str:
    return "<f4" if camera.levels else "u1"


class FrameWriter:
    """Turns one episode's pictures (planes, height, width) into the cells of `columns`."""

    def __init__(self, place: int, camera: Camera) -> None:
        self._camera, self._following = camera, b""
        self.columns: dict[str, list[bytes]] = {name: [] for name in column_names(place)}

    def add(self, planes: np.ndarray) -> None:
        stack = planes.astype(_stored_type(self._camera), copy=False).tobytes()
        size = len(stack) // self._camera.stack
        earlier, newest = stack[:-size], stack[-size:]
        expected = self._following or newest * (self._camera.stack - 1)
        frames, earlier_frames = self.columns.values()
        frames.append(newest)
        earlier_frames.append(b"" if earlier == expected else earlier)
        self._following = stack[size:]


class FrameReader:
    """Takes a camera's pictures out of tables, whose rows may come in any order.

    Attributes:
        steps: For each row so far, the numbers of the planes that it holds, oldest first.
    """

    def __init__(self, place: int, camera: Camera) -> None:
        self._camera, self._names = camera, column_names(place)[::-1]
        self._store = FrameStore(camera.height, camera.width)
        self.steps: list[list[int]] = []

    def add(self, table: pa.Table) -> None:
        camera, kind = self._camera, _stored_type(self._camera)
        columns = [table[name].to_pylist() for name in self._names if name in table.column_names]
        for cells in zip(*columns, strict=True):
            values = np.frombuffer(b"".join(cells), kind)
            planes = values.reshape(-1, camera.height, camera.width)
            if len(planes) not in (camera.colours, camera.shape[0]):
                raise ValueError(f"a step has {len(planes)} planes of {camera}")
            self.steps.append(list(map(self._store.add, planes)))

    def pixels(self, order: np.ndarray, episode: np.ndarray) -> PixelStates:
        """Of the rows in `order`, which puts them episode after episode."""
        steps = (self.steps[row] for row in order.tolist())
        return PixelStates.stacked(self._store, steps, episode, self._camera)
