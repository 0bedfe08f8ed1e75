"""A condition's text as a syntax tree. Python's parser reads it, and nothing ever runs it.

Each name is first replaced by a placeholder, so that a user's names may be Python's keywords, or
hold any character at all between backticks.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from protox_ray.errors import ProtoxError

MAX_LENGTH = 1000
MAX_DEPTH = 20

_PART = r"(?:\w+|`[^`]+`)"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w))
      | (?P<sign>(?:and|or|not|in|is)(?![\w.])|[<>=!]=|[-+*/<>()\[\]{{}},])
      | (?P<word>"[^"]*"|'[^']*')
      | (?P<name>(?:info:\s*)?{_PART}(?:\.{_PART}|\[(?:[\w -]+|"[^"]*"|'[^']*')\])*)
    )""",
    re.VERBOSE,
)
# Alone, `info:` takes any key, such as `lost ball`, with no need of backticks.
_LONE_KEY = re.compile(r"info:\s*((?:(?!\s(?:and|or|in|is)\s)[^<>=`])+)")
_QUOTED_KEY = re.compile(r"""\[["'](.*?)["']\]""")
_BEFORE_COMMENT = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^#])*""")
_TYPESET = str.maketrans({"−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "·": "*"})
_QUOTED_OR_NOT = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")
_HINTS = {
    "=": "Write == to compare, or put a name with = in it between backticks.",
    "&": "Write and.",
    "|": "Write or.",
    "!": "Write not.",
    "%": "A share of episodes comes last in a rule, as in `in 99%`.",
}
_EXPRESSIONS = (ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Call, ast.Name, ast.Constant)
LISTS = (ast.Tuple, ast.List, ast.Set)


class Name(NamedTuple):
    """A name or a word, without its quotes.

    Attributes:
        quote: A backtick says that it is the user's own name, and a quote that it is a word.
    """

    text: str
    quote: str = ""

    @property
    def is_word(self) -> bool:
        return self.quote not in ("", "`")


class Syntax(NamedTuple):
    """An expression, and what each of its placeholders stands for."""

    root: ast.expr
    names: dict[str, Name]


@contextmanager
def reading(what: str, text: str) -> Iterator[str]:
    """Gives `text` without its comment, and puts it at the head of any refusal."""
    try:
        if len(text) > MAX_LENGTH:
            raise ProtoxError(
                f"It has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Split it up."
            )
        yield without_comment(text)
    except ProtoxError as error:
        shown = text.strip() if len(text) <= 200 else f"{text[:60]}…"
        raise ProtoxError(f"Can't use the {what} {shown!r}. {error}") from None


def without_comment(text: str) -> str:
    before = _BEFORE_COMMENT.match(text)
    assert before is not None  # it matches the empty text
    return before[0].strip()


def parse(text: str) -> Syntax:
    if key := _LONE_KEY.fullmatch(text):
        text = f"info.`{key[1]}`"
    tokens, names = [], dict[str, Name]()
    for kind, token in _tokens(text):
        if kind in ("name", "word"):
            names[f"_{len(names)}"] = _name(token)
            token = f"_{len(names) - 1}"
        tokens.append(token)
    if not tokens:
        raise ProtoxError("It has no condition, such as `speed > 3`.")
    brackets = max(accumulate((t in "([{") - (t in ")]}") for t in tokens))
    _check_depth(brackets)
    try:
        root = ast.parse(" ".join(tokens), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # the last two: a very long run of signs
        raise ProtoxError(
            "It isn't a whole condition, such as `speed > 3 and action == left`. "
            "A name with spaces or odd characters goes between backticks."
        ) from None
    _check_form(root, names, depth=0)
    return Syntax(root, names)


def chain(node: ast.expr) -> tuple[ast.expr, list[tuple[ast.operator, ast.expr]]]:
    """`a + b - c` as its first term and the operations that follow. However long, it isn't deep."""
    rest = []
    while isinstance(node, ast.BinOp):
        rest.append((node.op, node.right))
        node = node.left
    return node, rest[::-1]


def _tokens(text: str) -> Iterator[tuple[str | None, str]]:
    pieces = _QUOTED_OR_NOT.split(text)
    pieces[::2] = (piece.translate(_TYPESET) for piece in pieces[::2])
    text, position = "".join(pieces), 0
    while text[position:].strip():
        token = _TOKEN.match(text, position)
        if token is None:
            odd = text[position:].strip()[0]
            hint = _HINTS.get(odd, "A name with odd characters goes between two backticks.")
            raise ProtoxError(f"{odd!r} has no meaning there. {hint}")
        position = token.end()
        yield token.lastgroup, token[0].strip()


def _name(token: str) -> Name:
    if token[0] in "`\"'" and token[0] not in token[1:-1] and token[-1] == token[0]:
        return Name(token[1:-1], token[0])
    dotted = _QUOTED_KEY.sub(r".\1", re.sub(r"^info:\s*", "info.", token))
    return Name(dotted.replace("`", ""))


def _check_form(node: ast.expr, names: dict[str, Name], depth: int) -> None:
    _check_depth(depth)
    inner = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if isinstance(node, ast.BinOp):
        first, rest = chain(node)
        inner = [first, *(term for _, term in rest)]
    elif isinstance(node, ast.Call):
        called = names[node.func.id] if isinstance(node.func, ast.Name) else None
        if called != Name("abs") or len(node.args) != 1:
            raise ProtoxError("The only function is abs, of one number.")
    elif not isinstance(node, _EXPRESSIONS + LISTS):
        raise ProtoxError("A condition has comparisons, in, and, or, not, abs, sums and products.")
    for child in inner:
        _check_form(child, names, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ProtoxError(f"It is nested deeper than the limit of {MAX_DEPTH}. Split it up.")
