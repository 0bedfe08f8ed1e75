"""The file from which a stopped audit or check goes on."""

import time
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from protox_ray.formats import Format
from protox_ray.runs.fingerprint import Fingerprint
from protox_ray.runs.replaced import find_journal
from protox_ray.storage import Location

JOURNAL_FILE = "_progress.json"
# Progress is stored this often, unless that would take more than this share of the time.
SAVE_SECONDS, SAVE_SHARE = 1.0, 0.02

State = TypeVar("State", bound=BaseModel)


@dataclass
class Journal:
    """Progress in `folder`, which counts only if it was `made_from` the same inputs."""

    folder: Location
    format: Format
    made_from: Fingerprint
    _due: float = 0.0

    def read(self, kind: type[State]) -> State:
        stored = find_journal(
            self.folder / JOURNAL_FILE, self.format, made_from=self.made_from.name
        )
        try:
            return kind.model_validate(stored.get("progress", {}))
        except ValidationError:  # damage only costs time
            return kind()

    def keep(self, state: BaseModel) -> None:
        if (started := time.monotonic()) < self._due:
            return
        content = {"made_from": self.made_from.name, "progress": state.model_dump(mode="json")}
        (self.folder / JOURNAL_FILE).write(self.format.dumps(content, indent=None))
        self._due = started + max(SAVE_SECONDS, (time.monotonic() - started) / SAVE_SHARE)

    def delete(self) -> None:
        (self.folder / JOURNAL_FILE).delete()
