"""The error that a user can do something about."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec


class ProtoxError(Exception):
    """Input that can't be used. The message names the value and the remedy."""


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn whatever someone else's file or code raises into a ProtoxError that begins `what`."""
    try:
        yield
    except ProtoxError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ProtoxError(f"{what} ({type(error).__name__}: {cause})") from error


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The sentence to follow an unknown `word`: the nearest known one, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(word, names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return otherwise or f"Choose from: {', '.join(names)}."


def require(module: str, extra: str, needed_by: str) -> None:
    """Refuse, with the install command, when an optional dependency is absent."""
    if find_spec(module) is None:
        raise ProtoxError(
            f"{needed_by} needs the {extra!r} extra. "
            f"In your clone of protox-ray, run: pip install '.[{extra}]'"
        )
