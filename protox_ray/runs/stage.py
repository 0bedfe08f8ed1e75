"""A stage's files, and whether they still stand."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from protox_ray.agents.policy import Agent
from protox_ray.manifest import MANIFEST, Manifest
from protox_ray.progress import log
from protox_ray.settings import plain
from protox_ray.storage import Location


def fingerprint(*inputs: Any) -> str:
    """A hash of what a stage is made from."""
    return hashlib.sha256(json.dumps(plain(inputs), sort_keys=True).encode()).hexdigest()[:16]


def identity(agent: Agent) -> str:
    """An agent in its environment. One that may have changed unseen never matches another."""
    interface = agent.interface
    return fingerprint(agent.digest or uuid.uuid4().hex, interface.spec, interface.digest)


@dataclass(frozen=True)
class Stage:
    """A folder's files are whole when its manifest, written last, says so."""

    folder: Location
    fingerprint: str

    def is_done(self) -> bool:
        manifest = Manifest.read(self.folder)
        if manifest is None:
            return False
        if manifest.fingerprint != self.fingerprint:
            log.info("The results in %s will be replaced once the new ones are whole.", self.folder)
            return False
        if damaged := manifest.damaged(self.folder):
            log.warning("%s is missing or damaged, so it is made again.", self.folder / damaged[0])
            return False
        log.info("Keeping the finished results in %s", self.folder)
        return True

    def commit(self, files: Mapping[str, bytes]) -> None:
        """Replace the folder's results. Earlier ones stay until all the new ones are on disk."""
        for name, content in files.items():
            (self.scratch / name).write(content)
        self.adopt(files)

    @property
    def scratch(self) -> Location:
        """Where files wait until the stage has all of them."""
        return self.folder / "_next"

    def adopt(self, names: Iterable[str], stale: Iterable[str] = ()) -> None:
        """Move files from `scratch` into place, and remove those of an earlier result."""
        earlier, names = Manifest.read(self.folder), list(names)
        (self.folder / MANIFEST).delete()
        for name in {*stale, *(earlier.files if earlier else ())} - set(names):
            file = self.folder / name
            file.delete()
            if "/" in name and not file.parent.children():
                file.parent.delete()
        for name in names:
            (self.scratch / name).move_to(self.folder / name)
        self.scratch.delete()
        Manifest.write(self.folder, self.fingerprint, names)
