"""A result and the files beside it, read one by one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from protox_ray.errors import ProtoxError
from protox_ray.manifest import Manifest
from protox_ray.report.results import REPORT_FORMAT, RESULT_FILE, read_result
from protox_ray.storage import Location


@dataclass
class Stored:
    """`files` is the result's folder, or else the files that are about to be written there."""

    result: Mapping[str, Any]
    files: Location | Mapping[str, bytes]
    _read: set[str] = field(default_factory=lambda: {RESULT_FILE})

    @classmethod
    def open(cls, folder: Location) -> "Stored":
        return cls(read_result(folder), folder)

    @cached_property
    def parts(self) -> list["Stored"]:
        """The stages of a `protox run` that its page is drawn from."""
        if not isinstance(self.files, Location):
            return []
        return [Stored.open(self.files / name) for name in self.result.get("parts", ())]

    def path(self, name: str) -> str:
        """A file, as a message names it."""
        return str(self.files / name) if isinstance(self.files, Location) else name

    def read(self, name: str) -> bytes:
        if not isinstance(self.files, Location):
            return self.files[name]
        if not (self.files / name).is_file():
            raise ProtoxError(
                f"{self.files / name} is missing, and the report is drawn from it. "
                "Run the command that made this folder again."
            )
        self._read.add(name)
        return (self.files / name).read()

    def drawn(self, name: str) -> dict[str, Any]:
        """One of the files under `report/`."""
        return REPORT_FORMAT.loads(self.read(name), self.path(name))

    def changed(self) -> list[Location]:
        """Of the files read so far, here and in the parts, those that the run didn't write so."""
        folder = self.files
        if not isinstance(folder, Location):
            return []
        manifest = Manifest.read(folder)
        names = sorted(self._read.intersection(manifest.damaged(folder))) if manifest else []
        return [folder / name for name in names] + [f for p in self.parts for f in p.changed()]


def is_stale(folder: Location) -> bool:
    """Whether a stage of this `protox run` has been replaced since its result was summed up."""
    result = read_result(folder)
    if "made_from" not in result:
        return _has_another_agent(result.get("settings", {}), folder / "agent")
    now = [(Manifest.read(folder / name), then) for name, then in result["made_from"].items()]
    return any(manifest and manifest.contents != then for manifest, then in now)


def _has_another_agent(ours: Mapping[str, Any], trained: Location) -> bool:
    """The first release didn't say what a result was made from, but its settings tell."""
    if "train" not in ours or ours.get("agent") or ours.get("data"):
        return False
    theirs = read_result(trained)["settings"] if (trained / RESULT_FILE).is_file() else ours
    return any(theirs[key] != ours[key] for key in ("env", "seed", "train"))
