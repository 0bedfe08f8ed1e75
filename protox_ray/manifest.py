"""How a folder says that it is ours, and that the stage which wrote it finished."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from protox_ray.errors import ProtoxError
from protox_ray.formats import Format, NewerFormatError
from protox_ray.storage import Location

# Parquet readers pass over names that begin with an underscore.
MARKER = "_protox.json"
MANIFEST = "_manifest.json"
RUN_FORMAT = Format("protox-run", 1)
MANIFEST_FORMAT = Format("protox-manifest", 1)


@dataclass(frozen=True)
class Manifest:
    """What a stage was made from, and the hash of each file that it wrote."""

    fingerprint: str
    files: dict[str, str]

    @classmethod
    def write(cls, folder: Location, fingerprint: str, names: Iterable[str]) -> None:
        files = {name: _hash(folder / name) for name in names}
        (folder / MANIFEST).write(
            MANIFEST_FORMAT.dumps({"fingerprint": fingerprint, "files": files})
        )

    @classmethod
    def read(cls, folder: Location) -> "Manifest | None":
        """The folder's manifest; None if it has none, or a damaged one. A newer one is refused."""
        file = folder / MANIFEST
        try:
            return cls(**MANIFEST_FORMAT.loads(file.read(), str(file)))
        except NewerFormatError:
            raise
        except (ProtoxError, TypeError):
            return None

    def damaged(self, folder: Location) -> list[str]:
        """The files that are missing, or are no longer as they were written."""
        return [
            name
            for name, digest in self.files.items()
            if not (folder / name).is_file() or _hash(folder / name) != digest
        ]


def _hash(file: Location) -> str:
    return hashlib.sha256(file.read()).hexdigest()
