"""Each distinct plane of a camera's pictures, kept once in a scratch file."""

import hashlib
import os
import platform
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from protox_ray.errors import ProtoxError

# A file up to this size is mapped into memory, which is the quickest way to read it.
MAPPED_BYTES = 2**29
# A larger file's name goes on with the id of its process.
_PREFIX = f"protox-frames-{platform.node()}@"


@dataclass(frozen=True)
class FrameFile:
    """Planes (distinct, height, width) that are too many to hold. Indexing reads them from disk.

    Attributes:
        keys: A hash of each plane.
        scratch: The file, which is deleted with the last reference to it.
    """

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    keys: np.ndarray
    scratch: Any = field(default=None, compare=False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, numbers: Any) -> np.ndarray:
        planes = np.empty((np.size(numbers), *self.shape[1:]), self.dtype)
        try:
            with Path(self.path).open("rb", buffering=0) as file:
                for plane, number in zip(planes, np.ravel(numbers).tolist(), strict=True):
                    file.seek(number * plane.nbytes)
                    file.readinto(plane.data)
        except FileNotFoundError:
            raise ProtoxError(
                f"These pictures are too many to send to a worker, and it can't see {self.path}. "
                "Set TMPDIR to a folder that the cluster's machines share, or run on one machine."
            ) from None
        return planes.reshape(*np.shape(numbers), *self.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        """A worker is sent the file's name."""
        return vars(replace(self, scratch=None))


def remove_abandoned() -> None:
    """Delete the files that killed processes of this machine have left."""
    import psutil

    for file in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError):  # another user's
            if not psutil.pid_exists(int(file.name.removeprefix(_PREFIX).partition("-")[0])):
                file.unlink()


def _narrowest(plane: np.ndarray) -> np.ndarray:
    """As bytes if they can hold it, and else as float32."""
    if plane.dtype != np.uint8:
        whole = plane.clip(0, 255).astype(np.uint8)
        plane = whole if (whole == plane).all() else plane.astype(np.float32)
    return np.ascontiguousarray(plane)


def key_of(plane: np.ndarray) -> bytes:
    """The same for equal planes, whatever their type."""
    return hashlib.sha1(_narrowest(plane).data, usedforsecurity=False).digest()


def as_numbers(keys: Any) -> np.ndarray:
    """Hashes, cut to 64 bits."""
    return np.frombuffer(b"".join(key[:8] for key in keys), np.int64)


class FrameStore:
    """Numbers distinct planes as they come. They are bytes until one comes that bytes can't hold.

    Attributes:
        numbers: That of each plane, by its hash.
    """

    def __init__(self, height: int, width: int) -> None:
        self.numbers: dict[bytes, int] = {}
        self._shape = height, width
        self._dtype: np.dtype = np.dtype(np.uint8)
        # A file with no name goes even if this process is killed. Only a large one needs a name.
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._is_large = False

    def add(self, plane: np.ndarray) -> int:
        key = key_of(plane := _narrowest(plane))
        if key not in self.numbers:
            self.numbers[key] = len(self.numbers)
            dtype = np.promote_types(plane.dtype, self._dtype)
            is_large = len(self.numbers) * plane.size * dtype.itemsize > MAPPED_BYTES
            if (dtype, is_large) != (self._dtype, self._is_large):
                self._move(dtype, is_large)
            self._write(plane)
        return self.numbers[key]

    def _write(self, plane: np.ndarray) -> None:
        try:
            self._file.write(plane.astype(self._dtype, copy=False).data)
        except OSError as error:
            raise ProtoxError(
                f"Can't keep the pictures in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR "
                "to a folder with more room."
            ) from None

    def _move(self, dtype: np.dtype, is_large: bool) -> None:
        """Copy the planes so far into another kind of file."""
        old, old_type, self._dtype, self._is_large = self._file, self._dtype, dtype, is_large
        new: Any = tempfile.NamedTemporaryFile if is_large else tempfile.TemporaryFile
        if is_large:
            remove_abandoned()
        with old:
            self._file = new(prefix=f"{_PREFIX}{os.getpid()}-")
            old.seek(0)
            while plane := old.read(prod(self._shape) * old_type.itemsize):
                self._write(np.frombuffer(plane, old_type))

    def frames(self) -> np.ndarray | FrameFile:
        """All the planes. Nothing can be added afterwards."""
        self._file.flush()
        shape = len(self.numbers), *self._shape
        if self._is_large:
            keys = as_numbers(self.numbers)
            return FrameFile(self._file.name, shape, self._dtype, keys, self._file)
        with self._file:  # the mapping outlasts it
            return np.asarray(np.memmap(self._file, self._dtype, "r", shape=shape))
