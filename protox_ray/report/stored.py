"""A folder of results, read file by file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from protox_ray.errors import ProtoxError
from protox_ray.manifest import Manifest
from protox_ray.report.results import REPORT_FORMAT, RESULT_FILE, read_result
from protox_ray.storage import Location


@dataclass
class Stored:
    folder: Location
    _read: set[str] = field(default_factory=lambda: {RESULT_FILE})

    @cached_property
    def result(self) -> dict[str, Any]:
        return read_result(self.folder)

    def read(self, name: str) -> bytes:
        if not (self.folder / name).is_file():
            raise ProtoxError(
                f"{self.folder / name} is missing, and the report is drawn from it. "
                "Run the command that made this folder again."
            )
        self._read.add(name)
        return (self.folder / name).read()

    def drawn(self, name: str) -> dict[str, Any]:
        """One of the files under `report/`."""
        return REPORT_FORMAT.loads(self.read(name), str(self.folder / name))

    def is_stale(self) -> bool:
        """Whether a stage of this `protox run` has been replaced since its result was summed up."""
        if "made_from" not in self.result:
            return self._has_another_agent()
        stages = self.result["made_from"].items()
        now = [(Manifest.read(self.folder / name), then) for name, then in stages]
        return any(manifest and manifest.contents != then for manifest, then in now)

    def _has_another_agent(self) -> bool:
        """The first release didn't say what a result was made from, but its settings tell."""
        ours, trained = self.result.get("settings", {}), self.folder / "agent"
        if "train" not in ours or ours.get("agent") or ours.get("data"):
            return False
        theirs = read_result(trained)["settings"] if (trained / RESULT_FILE).is_file() else ours
        return any(theirs[key] != ours[key] for key in ("env", "seed", "train"))

    def changed(self) -> list[str]:
        """Of the files read so far, those that aren't as the run wrote them."""
        manifest = Manifest.read(self.folder)
        return sorted(self._read.intersection(manifest.damaged(self.folder))) if manifest else []
