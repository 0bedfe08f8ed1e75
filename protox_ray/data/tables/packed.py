"""Arrays as RLlib packs them into a cell: pickled, compressed with LZ4, and in Base64."""

import pickletools
import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

_MAX_BYTES = 2**16  # enough for the most features that we allow


def is_packed(text: str) -> bool:
    return text.startswith("BCJNG")  # LZ4's magic number


def unpacked(texts: Sequence[str]) -> np.ndarray | list[str]:
    """Numbers (rows, width), or else the texts, for the reader to refuse."""
    with suppress(ValueError, TypeError, OSError, StopIteration):
        return np.stack([_numbers_in(text) for text in texts])
    return list(texts)


def _numbers_in(text: str) -> np.ndarray:
    """The pickle isn't run. Its constants are looked through for the array's bytes and type."""
    pickled = pa.CompressedInputStream(pa.BufferReader(b64decode(text)), "lz4").read(_MAX_BYTES)
    constants = [constant for _, constant, _ in pickletools.genops(pickled)]
    words = [constant for constant in constants if isinstance(constant, str)]
    if {">", "F"} & set(words) or "_frombuffer" not in words:
        raise ValueError("not a plain array")
    kind = next(word for word in words if re.fullmatch(r"[biuf]\d", word))
    return np.frombuffer(next(c for c in constants if isinstance(c, bytes | bytearray)), f"<{kind}")
