"""Finding a user's own code by `module:name`."""

import atexit
import importlib
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from protox_ray.errors import ProtoxError, failing_as, suggest

MAX_CODE_BYTES = 64 * 2**20

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def is_reference(text: str) -> bool:
    """Whether `text` has the form `module:name`."""
    return _REFERENCE.fullmatch(text) is not None


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the current directory."""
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
        return cls({path.relative_to(here).as_posix(): path.read_bytes() for path in paths})

    def install(self) -> None:
        """Make the files importable in this process, after anything that it has installed."""
        if not self.files:
            return
        folder = Path(tempfile.mkdtemp(prefix="protox-code-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.append(str(folder))
