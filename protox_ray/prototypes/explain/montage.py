"""A state as one picture for people, with its cameras side by side, and maps as marks on that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

from protox_ray.data.recording.pictures import MAX_SIDE, pictures_at
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.parts import Parts, States

# Marks are drawn on about this many cells across a camera.
CELLS = 28
# A cell is marked if it has this share of the strongest one's importance, and is in the top 5%.
LEAST_STRENGTH, MARKED_SHARE = 0.25, 0.05
GAP = 3
_MARK = np.array([255, 40, 160], np.uint8)


@dataclass(frozen=True)
class Montage:
    """Each camera has a tile of the same size, and keeps its own shape at the tile's top left."""

    parts: Parts

    @cached_property
    def _sizes(self) -> np.ndarray:
        """(cameras, 2): heights and widths. They are brought to one height, unless too wide."""
        own = np.array([(camera.height, camera.width) for camera in self.parts.cameras])
        enlarged = max(1, MAX_SIDE // own.max())  # a browser would blur a small one
        scales = np.minimum(enlarged * own[:, 0].max() / own[:, 0], MAX_SIDE / own.max(axis=1))
        return np.maximum(np.rint(own * scales[:, None]), 1).astype(int)

    @cached_property
    def _corners(self) -> np.ndarray:
        """(cameras, 2): tops and lefts, in as many columns as bring the whole nearest to 3:2."""
        count, tile = len(self._sizes), self._sizes.max(axis=0)
        columns = min(
            range(1, count + 1),
            key=lambda n: abs(math.log(n * tile[1] / (math.ceil(count / n) * tile[0]) / 1.5)),
        )
        return np.column_stack(divmod(np.arange(count), columns)) * (tile + GAP)

    @cached_property
    def _size(self) -> np.ndarray:
        return (self._corners + self._sizes).max(axis=0)

    @cached_property
    def _grid(self) -> np.ndarray:
        """The rows and columns of cells."""
        cell = max(1, math.sqrt(self._sizes.max(axis=0).prod()) / CELLS)
        return np.ceil(self._size / cell).astype(int)

    def layout(self) -> dict[str, Any]:
        """What a page needs to draw marks, and the cameras' names."""
        corners = (self._corners / self._size).round(3).tolist()
        cameras = [
            {"name": camera.name, "x": x, "y": y}
            for camera, (y, x) in zip(self.parts.cameras, corners, strict=True)
        ]
        return {"grid": self._grid[::-1].tolist(), "cameras": cameras if cameras[1:] else []}

    def picture(self, state: States) -> np.ndarray:
        """Each camera's newest frame: uint8 (height, width, 3)."""
        whole = np.full((*self._size, 3), 255, np.uint8)
        tiles = zip(self.parts.cameras, state.pictures, self._corners, self._sizes, strict=True)
        for camera, planes, (top, left), (height, width) in tiles:
            shown = Image.fromarray(camera.shown(planes[0])).convert("RGB")
            sized = shown.resize((width, height), Image.Resampling.BOX)
            whole[top : top + height, left : left + width] = sized
        return whole

    def pictures(self, data: Trajectories, rows: np.ndarray) -> Callable[[int], np.ndarray]:
        """Gives the picture of any of these rows. A grey game is shown in its own colours."""
        first, *others = self.parts.cameras
        if first.colours == 1 and not others:
            return pictures_at(data, rows).__getitem__
        states = data.states(self.parts)
        return lambda row: self.picture(states[row])

    def marked(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """Which cells hold the maps' strongest pixels, or are next to one that does."""
        cells = np.zeros(self._grid)
        for found, corner, size in zip(maps, self._corners, self._sizes, strict=True):
            middles = (np.argwhere(found > 0) + 0.5) / found.shape * size + corner
            np.add.at(
                cells, tuple((middles / self._size * self._grid).astype(int).T), found[found > 0]
            )
        least = max(LEAST_STRENGTH * cells.max(), np.quantile(cells, 1 - MARKED_SHARE))
        return binary_dilation((cells >= least) & (cells > 0), np.ones((3, 3)))

    def cells(self, maps: Sequence[np.ndarray]) -> list[list[int]]:
        """The column and row of each that is `marked`."""
        return np.argwhere(self.marked(maps).T).tolist()

    def outlined(self, picture: np.ndarray, maps: Sequence[np.ndarray]) -> np.ndarray:
        """The picture in colour, with a line around what is `marked`."""
        image = Image.fromarray(picture).convert("RGB")
        inside = np.asarray(Image.fromarray(self.marked(maps)).resize(image.size))
        line = binary_dilation(inside, iterations=math.ceil(max(image.size) / 128)) & ~inside
        return np.where(line[..., None], _MARK, np.asarray(image))
