"""A page's game pictures: their shape, the outline of a map, and keeping them within its size."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from protox_ray.data.recording.pictures import data_uri

# The page stays under 15 MB. This leaves room for a tree, the plots and the replay's numbers.
PICTURE_BYTES = 10_000_000
# A picture's place is at most this much higher than it is wide.
TALLEST = 1.35


@dataclass(frozen=True)
class Layout:
    """The shape of a run's pictures, each of which holds all of a state's cameras.

    Attributes:
        aspect: Width over height.
        grid: The columns and rows of cells that maps are stored in.
        cameras: Where there are several, each one's `name`, and its corner as shares `x` and `y`.
    """

    aspect: float
    grid: Sequence[int] = (14, 14)  # in every run that doesn't store one
    cameras: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(cls, uri: str, drawn: Mapping[str, Any]) -> Self:
        width, height = _decoded(uri).size
        return cls(width / height, **drawn.get("layout", {}))

    def height(self, width: float) -> int:
        return round(width * min(1 / self.aspect, TALLEST))

    def shown_width(self, width: float) -> float:
        return round(min(width, width * TALLEST * self.aspect), 1)

    def name_length(self, width: float) -> int:
        """How many letters fit across one camera."""
        return int(self.shown_width(width) / len({camera["x"] for camera in self.cameras}) / 6.5)


def outline(cells: Iterable[Sequence[float]]) -> str:
    """An SVG path around cells, each of which begins with its column and row."""
    sides = Counter(
        side
        for x, y, *_ in cells
        for side in (f"M{x} {y}h1", f"M{x} {y + 1}h1", f"M{x} {y}v1", f"M{x + 1} {y}v1")
    )
    return "".join(side for side, count in sides.items() if count == 1)


def fitted(uris: Iterable[str], budget: int = PICTURE_BYTES) -> dict[str, str]:
    """What to show for each picture: itself, or all of them shrunk alike until they fit."""
    wanted = list(uris)
    if sum(map(len, wanted)) <= budget:
        return {uri: uri for uri in wanted}
    images = {uri: _decoded(uri) for uri in wanted}
    shown, scale = {uri: uri for uri in wanted}, 1.0
    while (size := sum(len(shown[uri]) for uri in wanted)) > budget and scale > 0.05:
        scale *= 0.9 * (budget / size) ** 0.5
        shown = {uri: _shrunk(image, scale) for uri, image in images.items()}
    return shown


def _decoded(uri: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def _shrunk(image: Image.Image, scale: float) -> str:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return data_uri(np.asarray(image.resize((width, height))))
