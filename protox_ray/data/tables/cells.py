"""A table's cells as numbers, vectors or labels, a few thousand rows at a time."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import NoReturn

import numpy as np

from protox_ray.data.roles import column_key
from protox_ray.data.spec import DataSpec
from protox_ray.errors import ProtoxError

MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none")
TRUTHS = {"true": "1", "false": "0"}
_MARKS = {"point": ".", "comma": ","}
_SAY_WHICH = "Pass --data-arg decimal=comma or decimal=point"
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[,.]\d{3}")
_GROUPED = re.compile(r"[-+−]?\d{1,3}(?:[,.]\d{3})+(?:[,.]\d+)?")
# The spaces that group thousands, which no one types between two numbers.
_THIN_GAP = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
# A list, a tuple, an array or a tensor as Python prints it, and what it prints around the numbers.
VECTOR = re.compile(r"(?:np\.\w+|array|tensor)\(.*\)|\[.*\]|\(.*,.*\)", re.DOTALL)
_WRAPPING = re.compile(
    r",\s*(?:dtype|device|shape|grad_fn|requires_grad)=(?:\([^)]*\)|[^,)]*)"
    r"|(?:np\.\w+|array|tensor)\(|,?\s*[\])]|[\[(]|np\.(?=true|false)|(?<=[a-z]e)_"
)


@dataclass(frozen=True)
class Cells:
    """Some rows of one column: text, or numbers (rows, …) where the file stores them as such.

    Attributes:
        rows: As messages number them.
    """

    source: str
    name: str
    rows: Sequence[int]
    values: Sequence[str] | np.ndarray

    def refuse(self, index: int, fault: str) -> NoReturn:
        raise ProtoxError(
            f"{self.source}, row {self.rows[index]}, column {self.name!r}: "
            f"{str(self.values[index]).strip()!r:.60} {fault}."
        )


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file. `column(position)` gives the values of `Cells`."""

    source: str
    rows: Sequence[int]
    column: Callable[[int], Sequence[str] | np.ndarray]

    def only(self, kept: np.ndarray) -> "Chunk":
        def column(position: int) -> Sequence[str] | np.ndarray:
            values = self.column(position)
            return values[kept] if isinstance(values, np.ndarray) else list(compress(values, kept))

        return Chunk(self.source, list(compress(self.rows, kept)), column)


@dataclass(frozen=True)
class OpenTable:
    """A table of which only the header has been read.

    Attributes:
        semicolons: Whether it was saved where points may group thousands.
        cautions: Sentences on what the files hold beside these columns.
    """

    headers: Sequence[str]
    chunks: Iterator[Chunk]
    semicolons: bool = False
    cautions: tuple[str, ...] = ()


class NumberReader:
    """Reads a table's numbers, and keeps the evidence on its decimal mark until `check_marks`.

    Unless the user names the mark, both are taken for decimal ones. A table in which that could
    be wrong is refused in the end.
    """

    def __init__(self, spec: DataSpec) -> None:
        self._decimal = _MARKS.get(spec.decimal or "")
        self._group = {".": ",", ",": "."}.get(self._decimal or "")
        self._first: dict[str, tuple[Cells, int]] = {}
        self._proven: set[str] = set()
        self._widths: dict[str, int] = {}

    def read(self, cells: Cells, if_text: str = "") -> np.ndarray:
        """Finite numbers (rows, width). A column has the same width throughout.

        Args:
            if_text: The remedy for a cell that isn't a number.
        """
        values = cells.values
        if isinstance(values, np.ndarray):
            numbers = values.reshape(len(values), -1)
        else:
            numbers = self._parse(cells, if_text)
        self._check_width(cells, 0, numbers.shape[1])
        if not (finite := np.isfinite(numbers).all(axis=1)).all():
            cells.refuse(int(finite.argmin()), "isn't a finite number")
        return numbers

    def check_marks(self, semicolons: bool) -> None:
        unproven = self._first.keys() - self._proven
        if "," in self._proven and "." in self._first:
            cells, index = self._first["."]
            cells.refuse(index, _not_a_number(str(cells.values[index]).strip()))
        for mark in sorted(unproven & ({",", "."} if semicolons else {","})):
            cells, index = self._first[mark]
            cells.refuse(index, f"could be a fraction or thousands. {_SAY_WHICH}")

    def _parse(self, cells: Cells, if_text: str) -> np.ndarray:
        texts, joined = cells.values, "".join(cells.values)
        if "_" not in joined and not (self._group and self._group in joined):
            with suppress(ValueError):  # nearly every column is plain, and this is much faster
                pointed = (text.replace(",", ".") for text in texts) if "," in joined else texts
                numbers = np.fromiter(map(float, pointed), np.float64, len(texts))
                if np.isfinite(numbers).all():
                    for mark in {".", ","} - self._proven:
                        for index in range(len(texts)) if mark in joined else ():
                            self._note(mark, cells, index)
                    return numbers[:, None]
        rows = [self._cell(cells, index, if_text) for index in range(len(texts))]
        for index, row in enumerate(rows):
            self._check_width(cells, index, len(row))
        return np.array(rows)

    def _cell(self, cells: Cells, index: int, if_text: str) -> list[float]:
        text = _THIN_GAP.sub("", str(cells.values[index]))
        text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
        if text in MISSING:
            cells.refuse(index, "has no value")
        if VECTOR.fullmatch(text):
            return _vector(text, cells, index)
        if self._group:
            text = re.sub(rf"(?<=\d)[{self._group}](?=\d{{3}}(?!\d))", "", text)
        text = TRUTHS.get(text, text)
        if not _NUMBER.fullmatch(text) or (self._group and self._group in text):
            cells.refuse(index, _not_a_number(text, if_text))
        for mark in ".,":
            self._note(mark, cells, index)
        return [float(text.replace(",", "."))]

    def _note(self, mark: str, cells: Cells, index: int) -> None:
        if not self._decimal and mark not in self._proven and mark in cells.values[index]:
            self._first.setdefault(mark, (cells, index))
            if not _THOUSANDS.fullmatch(cells.values[index].strip()):
                self._proven.add(mark)

    def _check_width(self, cells: Cells, index: int, width: int) -> None:
        if width != (usual := self._widths.setdefault(cells.name, width)):
            cells.refuse(index, f"has {width} number(s), and the rows above have {usual}")


def _not_a_number(text: str, remedy: str = "") -> str:
    if _GROUPED.fullmatch(text):
        return f"may group its thousands. {_SAY_WHICH}"
    return f"isn't a number. {remedy}" if remedy else "isn't a number"


def _vector(text: str, cells: Cells, index: int) -> list[float]:
    if "..." in text:
        cells.refuse(index, "was cut short when it was printed. Save the table as Parquet")
    bare = _WRAPPING.sub(" ", text)
    parts = [part.strip() for part in bare.split("," if "," in bare else None)]
    parts = [TRUTHS.get(part, part) for part in parts]
    if not parts or not all(_NUMBER.fullmatch(part) for part in parts):
        cells.refuse(index, "isn't a list of finite numbers")
    return [float(part) for part in parts]


def word_key(text: str) -> str:
    """A word without what typing and exporting add: wide letters, padding, a full stop."""
    return column_key(unicodedata.normalize("NFKC", text).strip("\0")).removesuffix(".")


def is_word(key: str) -> bool:
    """Whether a cell names something, and is no attempt at a number or at several."""
    if key in TRUTHS or (key in MISSING and key != "none"):
        return False
    numerals = re.fullmatch(r"[-+−.,;|\d e]+", key) or VECTOR.fullmatch(key) or key[0] in "{(["
    return not (numerals and re.search(r"\d|true|false", key))


class Labels:
    """Numbers a column's different cells: first those `known`, and then as they appear.

    Attributes:
        spellings: Each as it was first written.
    """

    def __init__(self, key: Callable[[str], str] = word_key, known: Sequence[str] = ()) -> None:
        self._key, self.spellings = key, list(known)
        self.codes = {key(text): number for number, text in enumerate(known)}

    def read(
        self, cells: Cells, fault_of: Callable[[str], str | None] = lambda _: None
    ) -> np.ndarray:
        """`fault_of` says what is wrong with a new label, if anything."""
        texts, codes = list(map(str, cells.values)), {}
        for text in dict.fromkeys(texts):
            if (key := self._key(text)) not in self.codes:
                is_missing = key in MISSING and key != "none"
                if fault := "has no value" if is_missing else fault_of(key):
                    cells.refuse(texts.index(text), fault)
                self.codes[key] = len(self.spellings)
                self.spellings.append(text.strip())
            codes[text] = self.codes[key]
        return np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts))


def whole_numbers(cells: Cells) -> np.ndarray:
    """Exactly, however long they are: an episode's id may have more digits than a float."""
    if isinstance(cells.values, np.ndarray) and cells.values.dtype.kind in "biu":
        return cells.values.astype(np.int64).reshape(len(cells.values), -1)[:, 0]
    numbers = np.empty(len(cells.values), np.int64)
    for index, text in enumerate(map(str, cells.values)):
        try:
            numbers[index] = int(text) if text.isdigit() else _whole(float(text))
        except (ValueError, OverflowError):
            cells.refuse(index, "isn't a whole number" if text.strip() else "is empty")
    return numbers


def _whole(number: float) -> int:
    if not number.is_integer():
        raise ValueError(number)
    return int(number)
