"""How a folder says that it is ours, and that the stage which wrote it finished."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import PureWindowsPath

from pydantic import TypeAdapter, ValidationError

from protox_ray.errors import ProtoxError
from protox_ray.formats import Format, NewerFormatError
from protox_ray.storage import Location

# Parquet readers pass over names that begin with an underscore.
MARKER = "_protox.json"
MANIFEST = "_manifest.json"
RUN_FORMAT = Format("protox-run", 1)
MANIFEST_FORMAT = Format("protox-manifest", 2, upgrades={1: lambda old: old | {"inputs": None}})


@dataclass(frozen=True)
class Manifest:
    """What a stage was made from, and the hash of each file that it wrote.

    Attributes:
        fingerprint: One hash of all the inputs.
        inputs: A hash of each input and setting, by name. The first release stored none.
        unset: The settings among them that were left to their defaults.
    """

    fingerprint: str
    files: dict[str, str]
    inputs: dict[str, str] | None = None
    unset: Sequence[str] = ()

    @classmethod
    def write(cls, folder: Location, fingerprint: str, names: Iterable[str]) -> None:
        cls(fingerprint, hashes(folder, names)).save(folder)

    def save(self, folder: Location) -> None:
        (folder / MANIFEST).write(MANIFEST_FORMAT.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Location) -> "Manifest | None":
        """The folder's manifest; None if it has none, or a damaged one. A newer one is refused."""
        file = folder / MANIFEST
        if not file.is_file():
            return None
        text = file.read()  # a store that can't be reached says nothing about the manifest
        try:
            manifest = _CHECKED.validate_python(MANIFEST_FORMAT.loads(text, str(file)))
        except NewerFormatError:
            raise
        except (ProtoxError, ValidationError):
            return None
        return manifest if all(map(_stays_inside, manifest.files)) else None

    @classmethod
    def readable(cls, folder: Location) -> "Manifest | None":
        """As `read`, for a folder that we only look into: a newer one is passed over."""
        try:
            return cls.read(folder)
        except NewerFormatError:
            return None

    @property
    def contents(self) -> str:
        """One hash of all the files."""
        return hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()[:16]

    def damaged(self, folder: Location) -> list[str]:
        """The files that are missing, or are no longer as they were written."""
        return [
            name
            for name, digest in self.files.items()
            if not (folder / name).is_file() or _hash(folder / name) != digest
        ]


_CHECKED = TypeAdapter(Manifest)


def hashes(folder: Location, names: Iterable[str]) -> dict[str, str]:
    return {name: _hash(folder / name) for name in names}


def _stays_inside(name: str) -> bool:
    """We move the files that a manifest lists, so it may list none outside its folder."""
    return ".." not in PureWindowsPath(name).parts  # which splits at either kind of slash


def _hash(file: Location) -> str:
    return hashlib.sha256(file.read()).hexdigest()
