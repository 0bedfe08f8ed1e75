"""Versioned JSON: every file that we store says what it is and which version of it."""

import json
from dataclasses import dataclass
from typing import Any

from protox_ray.errors import ProtoxError, failing_as


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    def dumps(self, content: dict[str, Any], indent: int | None = 1) -> bytes:
        """`content` as JSON, stamped with this format."""
        stamped = {"format": self.name, "format_version": self.version} | content
        return json.dumps(stamped, indent=indent, allow_nan=False).encode() + b"\n"

    def loads(self, text: bytes, source: str) -> dict[str, Any]:
        """The content of `text`, which must carry this format's stamp."""
        with failing_as(f"{source} is damaged"):
            content = json.loads(text)
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise ProtoxError(f"{source} isn't a {self.name} file.")
        version = content.pop("format_version", None)
        if version != self.version:
            raise ProtoxError(
                f"{source} has format version {version}, and this protox-ray reads version "
                f"{self.version}. Upgrade protox-ray."
            )
        return content
