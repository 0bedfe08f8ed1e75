"""A folder on this machine or at any `pyarrow.fs` URI."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pyarrow import fs

from protox_ray.credentials import without_credentials
from protox_ray.errors import ProtoxError, failing_as

PARTIAL = ".partial"
# What macOS and Windows leave in a folder that they have shown or copied. No listing has them.
_LEFT_BY_A_DESKTOP = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")

# The URI by which each store was opened with credentials, under the one that shows none. So a
# folder that we hand back as text opens again in this process, and the text is safe to print.
_WITH_CREDENTIALS: dict[SplitResult, SplitResult] = {}


def last_name(source: str) -> str:
    """The last part of a path, of a URI's path, or of an id such as `ALE/Pong-v5`."""
    path = without_credentials(source).partition("?")[0] if "://" in source else source
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


@dataclass(frozen=True)
class Location:
    """A file or folder. Like `Path`, it needn't exist, and `/` descends.

    Its `str` has a URI's options and not its credentials, and `Location.of` opens that again.

    Attributes:
        path: As `filesystem` knows it.
        address: What a URI has between `://` and its path: a bucket, or a host.
        mount: The start of `path` that the address stands for.
        options: What a URI has after its path, from the `?` on.
    """

    filesystem: fs.FileSystem = field(compare=False)
    path: str
    scheme: str = ""
    address: str = ""
    mount: str = ""
    options: str = field(default="", compare=False)

    @classmethod
    def of(cls, place: "str | os.PathLike[str]") -> "Location":
        text = os.fspath(place)
        if "://" not in text:
            return cls(fs.LocalFileSystem(), Path(text).expanduser().resolve().as_posix())
        try:
            return cls._at_uri(text)
        except Exception as error:  # not chained, since Arrow's message may quote the credentials
            cause = str(error).partition("\n")[0]
            raise ProtoxError(f"Can't open {text} ({type(error).__name__}: {cause})") from None

    @classmethod
    def _at_uri(cls, text: str) -> "Location":
        given, shown = urlsplit(text), urlsplit(without_credentials(text))
        store = shown._replace(path="")
        if given != shown:
            _WITH_CREDENTIALS[store] = given
        elif store in _WITH_CREDENTIALS:
            text = _WITH_CREDENTIALS[store]._replace(path=given.path).geturl()
        filesystem, path = fs.FileSystem.from_uri(text)
        path = path.rstrip("/")
        if isinstance(filesystem, fs.LocalFileSystem):
            return cls(filesystem, path)
        mount = path.removesuffix(unquote(shown.path).rstrip("/"))
        options = shown.query and f"?{shown.query}"
        return cls(filesystem, path, shown.scheme, shown.netloc, mount, options)

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        path = quote(self.path.removeprefix(self.mount), safe="/=+,@:")
        return f"{self.scheme}://{self.address}{path}{self.options}"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return not self.scheme

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this, or lies somewhere inside it."""
        return self.scheme == other.scheme and f"{other.path}/".startswith(f"{self.path}/")

    def _type(self) -> fs.FileType:
        with failing_as(f"Can't reach {self}"):
            return self.filesystem.get_file_info(self.path).type

    def exists(self) -> bool:
        return self._type() != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._type() == fs.FileType.File

    def files(self, *, recursive: bool = True) -> list[str]:
        """The relative names, sorted, of the files in this folder."""
        return [name for name, is_file in self._entries(recursive) if is_file]

    def children(self) -> list[str]:
        """The names, sorted, of the files and folders directly in this folder."""
        return [name for name, _ in self._entries(recursive=False)]

    def _entries(self, recursive: bool) -> list[tuple[str, bool]]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        with failing_as(f"Can't list {self}"):
            entries = self.filesystem.get_file_info(selector)
        shown = (e for e in entries if not _LEFT_BY_A_DESKTOP.fullmatch(e.base_name))
        return sorted((e.path.removeprefix(self.path).lstrip("/"), e.is_file) for e in shown)

    def read(self) -> bytes:
        if not self.exists():
            raise ProtoxError(f"{self} doesn't exist.")
        with failing_as(f"Can't read {self}"), self.filesystem.open_input_file(self.path) as file:
            return file.read()

    def write(self, content: bytes) -> None:
        """Write a whole file or nothing: an upload is atomic, and so is a local rename."""
        target = f"{self.path}.{uuid.uuid4().hex[:8]}{PARTIAL}" if self.is_local else self.path
        with failing_as(f"Can't write {self}"):
            self.parent.make()
            try:
                with self.filesystem.open_output_stream(target, compression=None) as file:
                    file.write(content)
                if self.is_local:
                    self.filesystem.move(target, self.path)
            finally:
                if self.is_local:
                    Path(target).unlink(missing_ok=True)

    def move_to(self, target: "Location") -> None:
        with failing_as(f"Can't write {target}"):
            target.parent.make()
            self.filesystem.move(self.path, target.path)

    def copy_to(self, target: "Location") -> None:
        with failing_as(f"Can't write {target}"):
            target.parent.make()
            self.filesystem.copy_file(self.path, target.path)

    def make(self) -> None:
        """Create this folder. An object store has no folders to create."""
        if self.is_local:
            with failing_as(f"Can't create {self}"):
                self.filesystem.create_dir(self.path)

    def delete(self) -> None:
        """Remove this file, or this folder with all that it holds, if it is there."""
        with failing_as(f"Can't remove {self}"), suppress(FileNotFoundError):
            if self.is_file():
                self.filesystem.delete_file(self.path)
            elif self.exists():
                self.filesystem.delete_dir(self.path)

    @contextmanager
    def writing_locally(self) -> Iterator[Path]:
        """This folder for a library that writes to paths: itself, or a copy that is uploaded."""
        if self.is_local:
            self.make()
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            copy = Location.of(scratch)
            for name in copy.files():
                (self / name).write((copy / name).read())

    @contextmanager
    def reading_locally(self) -> Iterator[Path]:
        """This file or folder for a library that reads paths: itself, or a downloaded copy."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            copy = Location.of(scratch) / self.name
            if self.is_file():
                copy.write(self.read())
            else:
                for name in self.files():
                    (copy / name).write((self / name).read())
            yield Path(copy.path)
