"""Finding a user's own code by `module:name`."""

import atexit
import importlib
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from filelock import FileLock

from protox_ray.errors import ProtoxError, failing_as, suggest

MAX_CODE_BYTES = 64 * 2**20

# A copy of the user's code is a temporary folder of this prefix, whose process holds the lock in
# it. The mark is made after the lock is taken, so a marked folder with a free lock is abandoned.
_COPY, _LOCK, _MARK = "protox-code-", ".protox-lock", ".protox-copy"

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def is_reference(text: str) -> bool:
    """Whether `text` has the form `module:name`."""
    return _REFERENCE.fullmatch(text) is not None


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the current directory."""
    if name.endswith(".py") and Path(name).is_file():
        raise ProtoxError(
            f"Name the module and not its file: {Path(name).stem}, in place of {name}. "
            "It must be installed or in the current directory."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with failing_as(f"Can't import {name!r}; it must be installed or in the current directory"):
        return importlib.import_module(name)


def import_object(reference: str) -> Any:
    """The object named by `module:name`, or by `module.name` as the SB3 zoo writes it."""
    module_name, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not module_name:
        raise ProtoxError(f"Can't read {reference!r}: write it as module:name.")
    module = import_module(module_name)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = (known for known in vars(module) if not known.startswith("_"))
        raise ProtoxError(f"{module_name} has no {name!r}. {suggest(name, public)}") from None


@dataclass(frozen=True)
class LocalCode:
    """The user's Python files beside the driver, for workers on machines that lack them."""

    folder: Path
    files: dict[str, bytes]

    @classmethod
    def gather(cls) -> "LocalCode":
        """Each module in the current directory, and each package there, once any is imported."""
        here = Path.cwd().resolve()
        roots = set()
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if file and top not in ("protox_ray", "__main__"):
                path = Path(file)
                roots |= {
                    root for root in (here / top, here / f"{top}.py") if path.is_relative_to(root)
                }
        packages = [path for root in roots if root.is_dir() for path in root.rglob("*.py")]
        paths = [*here.glob("*.py"), *packages] if roots else []
        if sum(path.stat().st_size for path in paths) > MAX_CODE_BYTES:
            raise ProtoxError(
                f"The Python files in {here} are past the limit of {MAX_CODE_BYTES >> 20} MiB "
                "for sending to workers. Install them on the cluster, and run from elsewhere."
            )
        return cls(here, {path.relative_to(here).as_posix(): path.read_bytes() for path in paths})

    def install(self) -> None:
        """Make the files importable in this process, after anything that it has installed."""
        if self.files:
            sys.path.append(str(self.folder if self._is_at_hand() else self._copy()))

    def _is_at_hand(self) -> bool:
        """Whether this is the driver's machine, or one that shares its folder."""
        try:
            return all((self.folder / name).read_bytes() == self.files[name] for name in self.files)
        except OSError:
            return False

    def _copy(self) -> Path:
        clear_abandoned_code()
        copy = Path(tempfile.mkdtemp(prefix=_COPY))
        lock = FileLock(copy / _LOCK)
        lock.acquire()
        atexit.register(_remove, copy, lock)
        (copy / _MARK).touch()
        for name, content in self.files.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)
        return copy


def clear_abandoned_code() -> None:
    """Remove the copies of users' code that killed workers left on this machine."""
    for copy in Path(tempfile.gettempdir()).glob(f"{_COPY}*"):
        with suppress(OSError):  # it is in use, or another user's
            if (copy / _MARK).is_file() and not copy.is_symlink():
                lock = FileLock(copy / _LOCK, blocking=False)
                lock.acquire()
                _remove(copy, lock)


def _remove(copy: Path, lock: FileLock) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    lock.release()
