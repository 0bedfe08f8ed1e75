"""Closing a user's environment once we are done with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from protox_ray.errors import FAILURES
from protox_ray.progress import log

Env = TypeVar("Env")


def close(env: Any) -> None:
    """Its episodes are over, so a `close` that raises, or calls `sys.exit`, spoils no figure."""
    try:
        env.close()
    except FAILURES as error:
        log.debug("Closing the environment raised %r.", error)


@contextmanager
def closing(env: Env) -> Iterator[Env]:
    try:
        yield env
    finally:
        close(env)
