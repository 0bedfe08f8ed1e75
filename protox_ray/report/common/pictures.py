"""Keeping a page's game pictures within its size."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from protox_ray.data.recording.pictures import data_uri

# The page stays under 15 MB. This leaves room for a tree, the plots and the replay's numbers.
PICTURE_BYTES = 10_000_000


def fitted(uris: Iterable[str], budget: int = PICTURE_BYTES) -> dict[str, str]:
    """What to show for each picture: itself, or all of them shrunk alike until they fit."""
    wanted = list(uris)
    if sum(map(len, wanted)) <= budget:
        return {uri: uri for uri in wanted}
    images = {
        uri: Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) for uri in wanted
    }
    shown, scale = {uri: uri for uri in wanted}, 1.0
    while (size := sum(len(shown[uri]) for uri in wanted)) > budget and scale > 0.05:
        scale *= 0.9 * (budget / size) ** 0.5
        shown = {uri: _shrunk(image, scale) for uri, image in images.items()}
    return shown


def _shrunk(image: Image.Image, scale: float) -> str:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return data_uri(np.asarray(image.resize((width, height))))
