"""Users' names and lists of words, as they go into a message or a page."""

from collections.abc import Sequence


def one_line(name: str) -> str:
    """A user's name with control characters spelt out, so that it stays on its line."""
    return name if name.isprintable() else repr(name)[1:-1]


def in_prose(words: Sequence[str], conjunction: str = "and") -> str:
    """`a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
