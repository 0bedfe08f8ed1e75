"""The folder that a command writes to, and the backend that it computes on."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from protox_ray.distributed.backend import Backend, Compute
from protox_ray.distributed.connect import connect
from protox_ray.errors import ProtoxError
from protox_ray.manifest import MARKER, RUN_FORMAT
from protox_ray.progress import log
from protox_ray.runs.fingerprint import Fingerprint, fingerprint
from protox_ray.runs.lock import LOCK, lock
from protox_ray.runs.stage import Stage
from protox_ray.runs.trial_curves import clear_curves
from protox_ray.storage import PARTIAL, Location, last_name

if TYPE_CHECKING:
    from protox_ray.curves import Curves

Place = str | os.PathLike[str]

_OWNERS = {
    "feature_names": "`env`, beside `id`, or of `data`, beside `source`",
    "action_names": "`env`, beside `id`, or of `data`, beside `source`",
    "trust": "`agent`, beside `source`",
    "vecnormalize": "`agent`, beside `source`",
}


class Job(Compute):
    """What every command that computes takes.

    Attributes:
        seed: Decides every episode, split and fit.
    """

    seed: int = Field(0, ge=0, lt=2**31)

    @model_validator(mode="before")
    @classmethod
    def _refuse_misplaced(cls, values: Any) -> Any:
        """These have flags, so users expect to give them as they give any other setting."""
        for key in _OWNERS.keys() & values:
            raise ValueError(f"The setting {key} goes in the dict of {_OWNERS[key]}")
        return values


@dataclass(frozen=True)
class Workspace:
    """`related` are the default folders of the same command's other runs on this subject."""

    root: Location
    backend: Backend
    job: Job
    related: Sequence[Location] = ()

    def stage(self, folder: Location, made_from: Fingerprint, *, derived: bool = False) -> Stage:
        """The stage in `folder`. A related run that has finished it saves doing it again."""
        inner = folder.path.removeprefix(self.root.path).lstrip("/")
        elsewhere = [run / inner for run in self.related] if inner else []
        return Stage(folder, made_from, derived, elsewhere)

    @contextmanager
    def curves(self, name: str) -> Iterator["Curves"]:
        """A TensorBoard run under `tensorboard/`, in place of any earlier one of that name."""
        from protox_ray.curves import curves_in

        with self.curve_folder(name) as folder, curves_in(folder) as writer:
            yield writer

    @contextmanager
    def curve_folder(self, name: str) -> Iterator[Path]:
        place = self.root / "tensorboard" / name
        clear_curves(place)
        with place.writing_locally() as folder:
            yield folder


def default_place(command: str, subject: str, *inputs: Any) -> Location:
    """Where a run goes without `--out`. The same inputs give the same place, so it resumes."""
    name = re.sub(r"[^\w.-]+", "-", last_name(subject))[:60]
    storage = Location.of(os.environ.get("PROTOX_STORAGE") or "~/protox-runs")
    of_any_revision = replace(fingerprint(*inputs), revision=None)
    return storage / f"{command}-{name}-{of_any_revision.name[:8]}"


@contextmanager
def claim(root: Location, command: str, job: Job, env_id: str | None) -> Iterator[Workspace]:
    """Claim `root` for `command`. Nothing is written unless it is empty or already ours."""
    check_ours(root, command)
    with connect(job, env_id) as backend, lock(root):
        if not check_ours(root, command):
            (root / MARKER).write(RUN_FORMAT.dumps({"command": command}))
        log.info("Writing to %s", root)
        with reporting_full_disk(root):
            yield Workspace(root, backend, job)


def check_ours(root: Location, command: str) -> bool:
    """Whether `command` has written here before. A folder with anything else is refused."""
    if root.is_file():
        raise ProtoxError(f"{root} is a file. Give --out a new or empty folder.")
    names = [name for name in root.children() if not _is_leftover(name)]
    if MARKER in names:
        owner = RUN_FORMAT.loads((root / MARKER).read(), str(root / MARKER)).get("command")
        if owner != command:
            raise ProtoxError(
                f"{root} holds the results of `protox {owner}`. Choose another --out."
            )
    elif names:
        raise ProtoxError(
            f"{root} holds files that protox didn't write ({', '.join(names[:3])}). "
            "Give --out a new or empty folder."
        )
    return bool(names)


def _is_leftover(name: str) -> bool:
    """Whether a run that was killed as it began could have left this."""
    return name == LOCK or (name.startswith(MARKER) and name.endswith(PARTIAL))


@contextmanager
def reporting_full_disk(root: Location) -> Iterator[None]:
    """Libraries and scratch files fill disks too, and report it as a bare OSError."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ProtoxError(
            f"Can't write the files for {root}: {error.strerror}. Free some space there and in "
            "the temporary folder, and run the command again."
        ) from error
