"""A table in a text file, as spreadsheets, pandas and `numpy.savetxt` save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import TextIO

from protox_ray.data.roles import Role, column_key, role_of
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.cells import Chunk, OpenTable
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.storage import Location

_SEPARATORS = ",;\t| "
_TELLING = re.compile("act|episode|run", re.IGNORECASE)
_HEADER_LINES = 100
_HEADER_CHARACTERS = 2**20
_CHUNK_CHARACTERS = 100_000


def open_delimited(file: Location, source: str, spec: DataSpec, needs: Needs | None) -> OpenTable:
    with _text_of(file, source, spec.encoding) as text:
        start = text.read(_HEADER_CHARACTERS).removeprefix("\ufeff")
    separator, above, headers = _find_header(start, source, spec, needs)

    def records() -> Iterator[tuple[int, list[str]]]:
        with _text_of(file, source, spec.encoding) as text:
            lines = chain([text.readline().removeprefix("\ufeff")], text)
            yield from islice(enumerate(_records(lines, separator), 1), above + 1, None)

    return OpenTable(headers, _chunks(records(), len(headers), source), separator == ";")


@contextmanager
def _text_of(file: Location, source: str, encoding: str) -> Iterator[TextIO]:
    with (
        failing_as(f"Can't read {source} as a table"),
        io.TextIOWrapper(
            file.filesystem.open_input_stream(file.path), encoding, newline=""
        ) as text,
    ):
        try:
            yield text
        except UnicodeError:
            raise ProtoxError(
                f"{source} isn't {encoding} text. Have it saved as “CSV UTF-8”, or name its "
                "encoding, as in --data-arg encoding=cp1252 or encoding=utf-16."
            ) from None


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(
    start: str, source: str, spec: DataSpec, needs: Needs | None
) -> tuple[str, int, list[str]]:
    """The separator, how many rows lie above the header, and the header.

    That is the row which names the action, the episode or a column that was asked for.
    """
    asked = spec.action_columns, spec.feature_columns, needs.features if needs else None
    known = {column_key(name) for names in asked for name in names or ()}
    firsts = []
    for separator in _SEPARATORS:
        rows = []
        with suppress(csv.Error):  # with the wrong separator, a whole line may be too long a cell
            records = _records(io.StringIO(start, newline=""), separator)
            for number, row in enumerate(islice(records, _HEADER_LINES)):
                if "".join(row).strip():
                    rows.append((number, row[1:] if [separator, row[0]] == [" ", "#"] else row))
        for index, (number, row) in enumerate(rows):
            below = rows[index + 1][1] if index + 1 < len(rows) else row
            fits = len(below) == len(row) if separator == " " or len(row) == 1 else True
            if fits and (len(row) > 1 or separator == " ") and _names_any(row, known):
                return separator, number, row
        firsts += [(separator, *rows[0])] if rows else []
    if not firsts:
        raise ProtoxError(f"{source} holds no steps.")
    return max(firsts, key=lambda first: len(first[2]) if first[0] != " " else 1.5)


def _names_any(row: list[str], known: set[str]) -> bool:
    names = (cell for cell in row if _TELLING.search(cell) and not set(cell) & set(",;\t|"))
    is_full = len(row) > 2 and "" not in row[1:]  # unlike the title "Episode,7"
    roles = (Role.ACTION, Role.EPISODE, Role.ENVIRONMENT) if is_full else (Role.ACTION,)
    return any(role_of(name) in roles for name in names) or not known.isdisjoint(
        map(column_key, row) if known else ()
    )


def _chunks(records: Iterator[tuple[int, list[str]]], width: int, source: str) -> Iterator[Chunk]:
    """The rows that hold anything, numbered as a spreadsheet shows them."""
    numbers, rows, size = [], [], 0
    for number, row in records:
        if not (text := "".join(row).strip()):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise ProtoxError(
                    f"{source}, line {number}, has {len(row)} cells, and the header has {width}."
                )
            row = row[:width] + [""] * (width - len(row))
        numbers.append(number)
        rows.append(row)
        size += len(text) + 4 * width
        if size > _CHUNK_CHARACTERS and len(rows) >= 16:
            yield Chunk(source, numbers, list(zip(*rows, strict=True)).__getitem__)
            numbers, rows, size = [], [], 0
    if rows:
        yield Chunk(source, numbers, list(zip(*rows, strict=True)).__getitem__)
