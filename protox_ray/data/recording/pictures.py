"""Pictures for people to look at, which no model sees."""

import base64
import io
import struct
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from protox_ray.data.trajectories import Trajectories

MAX_SIDE = 256


def to_png(rendered: np.ndarray) -> bytes:
    """A rendered picture as it is stored, shrunk by a whole factor to at most `MAX_SIDE`."""
    buffer = io.BytesIO()
    factor = -(-max(rendered.shape) // MAX_SIDE)
    Image.fromarray(rendered).reduce(factor).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def to_palette_pngs(screens: Sequence[np.ndarray], palette: bytes) -> Iterator[bytes]:
    """Pictures of one shape (height, width), whose pixels are numbers into a palette of RGB bytes.

    Pillow takes three times as long, trying filters on each row that don't help flat colours.
    """
    height, width = screens[0].shape
    header = struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)  # 8 bits into a palette
    start = b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR" + header) + _chunk(b"PLTE" + palette)
    end = _chunk(b"IEND")
    rows = np.zeros((height, 1 + width), np.uint8)  # each begins with its filter: none
    for screen in screens:
        rows[:, 1:] = screen
        yield start + _chunk(b"IDAT" + zlib.compress(rows.data, 1)) + end


def _chunk(typed: bytes) -> bytes:
    return (len(typed) - 4).to_bytes(4) + typed + zlib.crc32(typed).to_bytes(4)


def pictures_at(data: Trajectories, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Each row's picture: as it was rendered, if the recording has that, or else as it was seen."""
    states, rows = data.states(), np.unique(rows)
    pictures = {int(row): states.parts.cameras[0].shown(states.cameras[0][row]) for row in rows}
    for row, cell in cells_at(data, "colour", rows):
        pictures[row] = np.asarray(Image.open(io.BytesIO(cell)).convert("RGB"))
    return pictures


def cells_at(data: Trajectories, column: str, rows: np.ndarray) -> Iterator[tuple[int, bytes]]:
    """Rows, and their cells in a column that loading leaves on disk, if the recording has it."""
    start = 0
    for part in data.parts:
        file = pq.ParquetFile(part.path, filesystem=part.filesystem)
        inside = rows[(rows >= start) & (rows < start + file.metadata.num_rows)]
        if len(inside) and column in file.schema_arrow.names:
            cells = file.read([column])[column].take(inside - start)
            yield from zip(inside.tolist(), cells.to_pylist(), strict=True)
        start += file.metadata.num_rows


def data_uri(picture: np.ndarray) -> str:
    """A picture as text that a page can show."""
    buffer = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(buffer, "WEBP", quality=90, method=1)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
