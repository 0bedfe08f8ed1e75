"""What each column of a table holds, by its header and its first rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.data.episodes import are_flags
from protox_ray.data.limits import MAX_COLUMNS, check_features
from protox_ray.data.roles import FLAGS, Role, column_key, role_of, words_of
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.cells import Cells, Chunk, NumberReader
from protox_ray.errors import ProtoxError, suggest

CHOOSE = "Choose the features with --data-arg 'feature_columns=[A, B]'."
# Words that may mark a next state, but also a new order or a derivative.
_MAYBE_NEXT = re.compile(r"\b(next|new|prime|after)\b")
_PROSE = re.compile(r"""\[[{'"]|[^\W\d]\S*( \S+){4}""")


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table.

    Attributes:
        name: Its header's `column_key`, or empty if it has none.
        head: Its first rows (rows, width), unless they aren't numbers.
    """

    position: int
    header: str
    name: str
    role: Role
    head: np.ndarray | None

    @property
    def width(self) -> int:
        return 1 if self.head is None else self.head.shape[1]

    def cells(self, chunk: Chunk) -> Cells:
        return Cells(chunk.source, self.name, chunk.rows, chunk.column(self.position))


def check_header(headers: Sequence[str], spec: DataSpec, needs: Needs | None) -> None:
    """Refuse what the header alone shows to be wrong."""
    if len(headers) > MAX_COLUMNS:
        raise ProtoxError(f"{spec.source} has more columns than the limit of {MAX_COLUMNS:,}.")
    named: dict[str, str] = {}
    for header in filter(_is_name, headers):
        if (name := column_key(header)) in named:
            raise ProtoxError(f"{spec.source} has two columns named {name!r}. Rename one.")
        named[name] = header
    if not (spec.feature_columns or spec.leave_out or needs):
        plain = (header for header in named.values() if role_of(header) is Role.FEATURE)
        count = sum("next" not in words_of(header) for header in plain)
        check_features(max(count, 1), spec.source, CHOOSE)


def columns_of(headers: Sequence[str], first: Chunk, spec: DataSpec) -> list[Column]:
    columns = []
    for position, header in enumerate(headers):
        name = column_key(header) if _is_name(header) else ""
        cells = first.column(position)
        try:
            head = NumberReader(spec).read(Cells(spec.source, name, first.rows, cells))
        except ProtoxError:
            head = None
        role = _role(header, head) if head is not None else _role_of_text(header, cells)
        columns.append(Column(position, header, name, role, head))
    unwanted = named(columns, spec.leave_out or (), spec.source)
    columns = [column for column in columns if column not in unwanted]
    is_rlds = any(words_of(column.header) == ["is", "last"] for column in columns)
    by_words = {_stem(column.header): column for column in columns if column.role is Role.FEATURE}
    return [
        replace(column, role=Role.OUTCOME)
        if _is_next_state(column, by_words) or (is_rlds and column.name == "discount")
        else column
        for column in columns
    ]


def _is_name(header: str) -> bool:
    return not re.fullmatch(r"(unnamed: \d+(\.\d+)?)?", column_key(header))


def _role_of_text(header: str, cells: Iterable[object]) -> Role:
    """Sentences, lists of messages and empty columns are neither features nor categories."""
    texts = {str(cell).strip() for cell in cells} - {"", "[]"}
    role = role_of(header)
    return Role.TEXT if role is Role.FEATURE and all(map(_PROSE.match, texts)) else role


def _role(header: str, head: np.ndarray) -> Role:
    """By the name, unless the values rule that out: a `timeout` in seconds ends no episode."""
    role = role_of(header)
    if column_key(header) == "episode":
        return role
    if role is Role.TEXT and not column_key(header).startswith("language"):
        return Role.FEATURE
    if role in FLAGS and not (are_flags(head) and head.shape[1] == 1):
        return Role.FEATURE
    if role in (Role.EPISODE, Role.ENVIRONMENT) and (head.shape[1] > 1 or (head % 1).any()):
        return Role.FEATURE
    if (
        column_key(header) == "run"
        and are_flags(head)
        and np.diff(head, axis=0).astype(bool).sum() > 1
    ):
        return Role.FEATURE  # a switch
    if words_of(header)[:1] == ["t"] and role is Role.CLOCK and len(head) > 1:
        rises = np.mean(head[1:] > head[:-1]) > 0.75  # or else it is a temperature
        return role if rises or not (head % 1).any() else Role.FEATURE
    return role


def _stem(header: str) -> str:
    """Its words, without those that only say "now"."""
    words = words_of(header)
    now = ("t", "current", "cur", "curr", "state", "obs", "observation")
    return " ".join([word for word in words if word not in now] or words)


def _is_next_state(column: Column, features: dict[str, Column]) -> bool:
    """Whether it is another feature one step on. `next_waypoint_x` by itself is a feature."""
    stem = _stem(column.header)
    marked = _MAYBE_NEXT.search(stem)
    if column.role is not Role.FEATURE or not marked:
        return False
    rest = (stem[: marked.start()] + stem[marked.end() :]).split()
    twin = features.get(" ".join(rest) or "t")
    if twin is None:
        return False
    if _share_following(twin, twin) > 0.5 > _share_following(column, twin):
        return False  # a waypoint stays for steps on end, and meanwhile the next one is elsewhere
    is_named_so = marked[0] == "next" and "next" not in rest
    return is_named_so or _share_following(column, twin, changes=True) > 0.5


def _share_following(column: Column, other: Column, changes: bool = False) -> float:
    """The share of rows whose `column` is the next row's `other`; or of those where it changes."""
    if column.head is None or other.head is None or column.width != other.width:
        return 0
    same = (column.head[:-1] == other.head[1:]).all(axis=1)
    if changes:
        same = same[(other.head[:-1] != other.head[1:]).any(axis=1)]
    return float(same.mean()) if len(same) > 1 else 0


def named(columns: Sequence[Column], names: Iterable[str], source: str) -> list[Column]:
    """The columns that a user asks for."""
    by_name = {column.name: column for column in columns if column.name}
    for name in map(column_key, names):
        if name not in by_name:
            raise ProtoxError(f"{source} has no column named {name!r}. {suggest(name, by_name)}")
    return [by_name[name] for name in dict.fromkeys(map(column_key, names))]


def in_role(columns: Sequence[Column], role: Role) -> list[list[Column]]:
    """The rival sets of columns for a role: `action`, or `action_0`, `action_1`, … in order."""
    rivals: dict[tuple[str, ...], dict[int, Column]] = {}
    for column in columns:
        if column.role is role:
            *stem, last = words_of(column.header)
            key, number = ((*stem, "#"), int(last)) if last.isdigit() else ((*stem, last), 0)
            parts = rivals.setdefault(key, {})
            if parts.setdefault(number, column) is not column:
                rivals[(column.name,)] = {0: column}
    return [[parts[number] for number in sorted(parts)] for parts in rivals.values()]


def action_columns(columns: Sequence[Column], spec: DataSpec, optional: bool) -> list[Column]:
    if spec.action_columns:
        return named(columns, spec.action_columns, spec.source)
    rivals = in_role(columns, Role.ACTION)
    rivals = [r for r in rivals if words_of(r[0].header)[0] == "action"] or rivals
    if len(rivals) != 1 and not optional:
        raise ProtoxError(
            f"{spec.source} needs either a column named action, or columns action_0, action_1, ... "
            f"Its first row has: {', '.join(column.name for column in columns)[:200]}. Name "
            "others with --data-arg 'action_columns=[A, B]'."
        )
    return rivals[0] if len(rivals) == 1 else []


def marker_columns(columns: Sequence[Column], spec: DataSpec) -> list[Column]:
    """Those that tell the episodes apart: one that numbers them, or else all the flags."""
    lanes = [column for column in columns if column.role is Role.ENVIRONMENT][:1]
    if spec.episode_column:
        (column,) = named(columns, [spec.episode_column], spec.source)
        lanes = [lane for lane in lanes if lane is not column]
        return [replace(column, role=_marker_role(column)), *lanes]
    ids = [column for column in columns if column.role is Role.EPISODE]
    for preferred in ("episode$", ".*episode"):
        ids = [column for column in ids if re.match(preferred, column.name)] or ids
    if len(ids) > 1:
        raise ProtoxError(
            f"{spec.source}: both {ids[0].name!r} and {ids[1].name!r} may number the episodes. "
            f"Choose, as with --data-arg 'episode_column={ids[0].name}'."
        )
    return [*(ids or (column for column in columns if column.role in FLAGS)), *lanes]


def _marker_role(column: Column) -> Role:
    """Of one that the user names. `episodes_of` tells what zeros and ones under any name mean."""
    if column.role in (*FLAGS, Role.EPISODE):
        return column.role
    return Role.END if column.head is not None and are_flags(column.head) else Role.EPISODE
