"""Progress on standard error: a bar in a terminal, one line per finished job elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from protox_ray.credentials import redacted


def _hide_credentials(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


log = logging.getLogger("protox_ray")
log.addFilter(_hide_credentials)
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Advance = Callable[[float], None]


def ignore(_: float) -> None:
    """The `Advance` of a caller that shows no progress."""


@contextmanager
def bar(description: str, total: float) -> Iterator[Advance]:
    """Show a bar while the block runs; the block advances it by calling what it is given."""
    started = time.monotonic()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    if console.is_terminal and log.isEnabledFor(logging.INFO):
        with Progress(*columns, console=console, transient=True) as progress:
            task = progress.add_task(description, total=total)
            yield lambda amount: progress.advance(task, amount)
    else:
        yield ignore
    log.info("%s: %.0f s", description, time.monotonic() - started)
