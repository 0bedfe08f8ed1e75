"""The error that a user can do something about."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

from protox_ray.credentials import redacted

# Torch, ONNX Runtime and Ray don't raise MemoryError, and say so in words.
_NO_MEMORY = re.compile(
    r"(can't|cannot|failed to) allocate memory|(out ?of|not enough) ?memory|bad_alloc", re.I
)
# Where a message goes on from naming a file to finding fault with it.
_ACCUSATION = re.compile(r"; | (?:isn't|is|doesn't) ")

# What someone else's code can end in. A simulator that calls `sys.exit` has failed like any other.
FAILURES = (Exception, SystemExit)


class ProtoxError(Exception):
    """Input that can't be used. The message names the value and the remedy."""

    def __init__(self, message: object = "") -> None:
        super().__init__(redacted(str(message)))


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn whatever someone else's file or code raises into a ProtoxError that begins `what`.

    Where the machine is at fault, `what` is cut short of its accusation: "agent.zip is damaged"
    becomes "agent.zip: this machine ran out of memory".
    """
    try:
        yield
    except ProtoxError:
        raise
    except FAILURES as error:
        if fault := machine_fault(error):
            what = f"{_ACCUSATION.split(what)[0]}: {fault}"
        cause = str(error).strip().partition("\n")[0]
        named = ": ".join(filter(None, [type(error).__name__, cause]))
        raise ProtoxError(f"{what} ({named})") from error


def machine_fault(error: BaseException) -> str | None:
    """What the machine lacked, if `error` or one behind it is no fault of a file or of code."""
    number = getattr(error, "errno", None)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(f"{type(error).__name__} {error}"):
        return "this machine ran out of memory"
    if isinstance(error, PermissionError):
        return "permission was denied"
    if number in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full"
    if number in (errno.EMFILE, errno.ENFILE):
        return "too many files are open"
    return machine_fault(error.__cause__) if error.__cause__ else None


def raised_by(culprit: str, error: BaseException) -> str:
    """The start of a message: that `culprit` raised `error`, unless the machine is at fault."""
    fault = machine_fault(error)
    return f"{fault.capitalize()} ({error!r})" if fault else f"{culprit} raised {error!r}"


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
