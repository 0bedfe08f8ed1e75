"""Telling whether files have changed: a user's code, what that imports, and what it is given."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from itertools import islice
from pathlib import Path
from typing import Any

# A folder is known by this many of its files.
MOST_LISTED = 10_000
# Every task imports these. A new release of theirs, or of ours, outdates no finished result.
_FOUNDATIONS = {"protox_ray", "gymnasium", "numpy", *sys.stdlib_module_names} - {"__main__"}


def digest_files(paths: Iterable[Path | None]) -> str:
    """One hash of the contents of several files. A folder counts by its listing."""
    combined = hashlib.sha256()
    for path in filter(None, paths):
        if path.is_dir():
            combined.update(repr(_listing(path)).encode())
            continue
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def digest_code(modules: Iterable[str], named: Iterable[str] = (), arguments: Any = ()) -> str:
    """One hash of some modules, of all that they import, and of the files that `arguments` name.

    An installed library counts by the modules that are imported, and isn't looked into.

    Args:
        named: Modules that the user named, whose packages are looked into even if installed.
    """
    theirs = [name for name in modules if not name.startswith("protox_ray.")]
    named = [name for name in named if name.partition(".")[0] not in _FOUNDATIONS]
    packages = {name.partition(".")[0] for name in named}
    found, waiting = dict[str, Path](), theirs + named
    while waiting:
        name = waiting.pop()
        if name not in found and (file := _file_of(name)):
            found[name] = file
            if name.partition(".")[0] in packages or not is_installed(name):
                waiting += imported_by(file, name)
    names = [name for name in theirs if name in found] + sorted(found.keys() - {*theirs})
    return digest_files([*(found[name] for name in names), *_named_files(arguments)])


def is_installed(module: str) -> bool:
    """Whether a module is a library's, or ours, and not among the files that a user works on."""
    file = _file_of(module)
    if file is None or module.partition(".")[0] in _FOUNDATIONS:
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def imported_by(file: Path, module: str = "") -> Iterator[str]:
    """The modules that a file's source asks for, with their packages. Some may not be modules."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    names = [package]
    with suppress(SyntaxError, ValueError):  # a compiled module has no source
        for node in ast.walk(ast.parse(file.read_bytes())):
            names += _asked_for(node)
    for name in filter(None, names):
        with suppress(ImportError):
            parts = resolve_name(name, package).split(".")
            if parts[0] not in _FOUNDATIONS:
                yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _named_files(value: Any) -> Iterator[Path]:
    """The files and folders that a value names, however deep in lists and dicts."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _named_files(item)
    elif isinstance(value, str | os.PathLike) and str(value).strip("./"):
        with suppress(OSError, ValueError, RuntimeError):  # most text is no path
            path = Path(value).expanduser()
            if (path.is_file() or path.is_dir()) and os.access(path, os.R_OK):
                yield path


def _asked_for(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module, aliases, level):
            start = "." * level + (f"{module}." if module else "")
            return [start + alias.name for alias in aliases]
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            return [name] if ast.unparse(function).endswith(("import_module", "__import__")) else []
    return []


def _file_of(module: str) -> Path | None:
    """Found without importing anything: a function may import it only when it is called."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if module and module not in sys.modules:
        with suppress(ImportError, ValueError, KeyError):
            top, *inner = module.split(".")
            spec = find_spec(top)
            for part in inner:
                folders = list(spec.submodule_search_locations or ()) if spec else []
                spec = PathFinder.find_spec(part, folders)
            file = spec and spec.origin
    return Path(file) if file and Path(file).is_file() else None


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    paths = islice(folder.rglob("*"), MOST_LISTED)
    found = {path: path.stat() for path in paths if path.is_file() and path.suffix != ".pyc"}
    return sorted((str(p.relative_to(folder)), s.st_size, s.st_mtime_ns) for p, s in found.items())
