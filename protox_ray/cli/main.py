"""The `protox` program: messages to standard error, and the exit status."""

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


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, and with 130 after Ctrl-C."""
    log.setLevel(logging.INFO)
    log.addHandler(_MESSAGES)
    _MESSAGES.warned.clear()
    try:
        app(arguments, prog_name="protox")
    except ProtoxError as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(2)
    except MemoryError as error:
        console.print(f"Error: This machine ran out of memory. {error}", style="red")
        sys.exit(2)
