"""The `protox` program: messages to standard error, and the exit status."""

import codecs
import io
import logging
import sys
from collections.abc import Sequence

from protox_ray.cli.commands import app
from protox_ray.errors import ProtoxError
from protox_ray.progress import console, log


class _Messages(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two don't collide.

    Attributes:
        warned: A command gives each warning once, though two policies may both have cause for it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if warning := record.levelno >= logging.WARNING:
            if record.getMessage() in self.warned:
                return
            self.warned.add(record.getMessage())
        console.print("Warning: " * warning + record.getMessage(), style="yellow" * warning)


_MESSAGES = _Messages()

# Our own signs, for an encoding that lacks them, as Windows' does when output goes to a file.
_IN_ASCII = str.maketrans(
    {"−": "-", "≤": "<=", "≥": ">=", "→": "->", "≠": "!=", "·": "*", "×": "*", "±": "+/-"}
    | {"“": '"', "”": '"', "…": "...", "²": "^2", "\u00a0": " ", "│": "|", "├": "|", "└": "`"}
    | {"─": "-"}
)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end].translate(_IN_ASCII)
    return lacking.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("protox", _spell_out)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, and with 130 after Ctrl-C."""
    log.setLevel(logging.INFO)
    log.addHandler(_MESSAGES)
    _MESSAGES.warned.clear()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="protox")
    try:
        app(arguments, prog_name="protox")
    except ProtoxError as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(2)
    except MemoryError as error:
        console.print(f"Error: This machine ran out of memory. {error}", style="red")
        sys.exit(2)
