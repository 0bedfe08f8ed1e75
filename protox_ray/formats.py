"""Versioned JSON: every file that we store says what it is and which version of it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from protox_ray.errors import ProtoxError, failing_as

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


class NewerFormatError(ProtoxError):
    """A later release wrote this file. It isn't damaged, so it must not be made again."""


class Record(BaseModel):
    """Figures under their stored names. One has an alias where that name is Python's own.

    A default stands for a figure that an earlier release didn't measure, or that doesn't apply.
    Those that a later release adds are carried along.
    """

    model_config = ConfigDict(frozen=True, extra="allow", populate_by_name=True)

    def stored(self, **options: Any) -> dict[str, Any]:
        """As JSON's types. The options are those of `model_dump`."""
        return self.model_dump(mode="json", by_alias=True, **options)

    def measured(self) -> dict[str, Any]:
        """`stored`, without the figures that were left to their defaults."""
        return self.stored(exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(self.measured() | changes)


class Returns(Record):
    """A policy's mean return over some episodes. One episode has no interval."""

    return_mean: float
    return_ci95: float | None
    episodes: int


@dataclass(frozen=True)
class Format:
    """A kind of file, and the version of it that we write.

    Attributes:
        upgrades: For each earlier version, what turns its content into that of the next.
    """

    name: str
    version: int
    upgrades: Mapping[int, Upgrade] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sorted(self.upgrades) != list(range(1, self.version)):
            raise ValueError(f"{self.name} needs an upgrade from each version under {self.version}")

    def dumps(self, content: dict[str, Any], indent: int | None = 1) -> bytes:
        """`content` as JSON, stamped with this format."""
        stamped = {"format": self.name, "format_version": self.version} | content
        return json.dumps(stamped, indent=indent, allow_nan=False).encode() + b"\n"

    def loads(self, text: bytes, source: str) -> dict[str, Any]:
        """The content of `text` as today's version has it, whichever version wrote it."""
        with failing_as(f"{source} is damaged"):
            content = json.loads(text)
            if not isinstance(content, dict) or content.pop("format", None) != self.name:
                raise ProtoxError(f"{source} isn't a {self.name} file.")
            version = content.pop("format_version", None)
            if type(version) is not int or version < 1:
                raise ProtoxError(f"{source} is damaged: its format_version is {version!r}.")
            if version > self.version:
                raise NewerFormatError(
                    f"{source} has format version {version}, and this protox-ray reads up to "
                    f"version {self.version}. Upgrade protox-ray."
                )
            for earlier in range(version, self.version):
                content = self.upgrades[earlier](content)
        return content
