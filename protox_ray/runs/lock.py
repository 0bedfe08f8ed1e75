"""Keeping a second run out of a folder that one is writing to."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import log
from protox_ray.storage import Location

LOCK = "_protox.lock"
LEASE_SECONDS = 30
RENEWALS = 10  # in that time


def lock(folder: Location) -> AbstractContextManager[None]:
    """Hold `folder` for the block. A run that was killed holds nothing."""
    return _file_lock(folder) if folder.is_local else _lease(folder)


def _busy(folder: Location) -> ProtoxError:
    return ProtoxError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")


@contextmanager
def _file_lock(folder: Location) -> Iterator[None]:
    folder.make()
    held = FileLock((folder / LOCK).path, blocking=False)
    with failing_as(f"Can't write to {folder}"):
        try:
            held.acquire()
        except Timeout:
            raise _busy(folder) from None
    try:
        yield
    finally:
        held.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """An object store has no locks, so the holder keeps rewriting a note. No clock is compared."""
    file, token, ended = folder / LOCK, uuid.uuid4().bytes, threading.Event()

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / RENEWALS):
            with suppress(ProtoxError):
                file.write(token + uuid.uuid4().bytes)

    if _is_being_renewed(file):
        raise _busy(folder)
    file.write(token)
    time.sleep(LEASE_SECONDS / RENEWALS / 2)  # of two runs that wrote at once, the later one stays
    if _note(file) != token:
        raise _busy(folder)
    renewal = threading.Thread(target=renew, daemon=True)
    renewal.start()
    try:
        yield
    finally:
        ended.set()
        renewal.join()
        file.delete()


def _is_being_renewed(file: Location) -> bool:
    if (first := _note(file)) is None:
        return False
    log.info("Waiting up to %g s to see whether another run is in %s", LEASE_SECONDS, file.parent)
    for _ in range(RENEWALS):
        time.sleep(LEASE_SECONDS / RENEWALS)
        if (note := _note(file)) != first:
            return note is not None
    return False


def _note(file: Location) -> bytes | None:
    return file.read() if file.exists() else None
