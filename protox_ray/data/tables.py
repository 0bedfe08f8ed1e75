"""Demonstrations as a table of numbers: CSV as spreadsheets save it, or plain Parquet."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from protox_ray.data.arrays import from_arrays
from protox_ray.data.limits import MAX_TABLE_BYTES
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Choice
from protox_ray.envs.spaces import plain_features
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import log

_ACTION_DIMENSION = re.compile(r"action[ _\[]?(\d+)\]?")
_HEADER = re.compile(r'(^|[,;\t])[\s"]*action([ _\[]?\d+\]?)?[\s"]*([,;\t]|$)', re.IGNORECASE)
_HEADER_LINES = 100
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[,.]\d{3}"
_GROUPED = r"[-+]?\d{1,3}(?:[,.]\d{3})+(?:[,.]\d+)?"
_SAY_WHICH = "Pass --data-arg decimal=comma or decimal=point"
_MARKS = {"point": ".", "comma": ","}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")
# A tree would learn from these without complaint, though the agent never saw them.
OUTCOMES = {"reward", "rewards", "done", "terminated", "truncated", "step", "executed_action"}


def read_csv(path: Path, spec: DataSpec) -> Trajectories:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ProtoxError(
            f"{spec.source} is past the limit of {MAX_TABLE_BYTES >> 30} GiB for CSV."
        )
    with failing_as(f"Can't read {spec.source} as a table saved as “CSV UTF-8”"):
        above, header = _find_header(path, spec.source)
        cells = pd.read_csv(
            path,
            skiprows=above,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index += 1 + above  # rows as a spreadsheet numbers them
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2:
        raise ProtoxError(f"{spec.source} holds no steps.")
    table = cells[1:].set_axis(list(cells.iloc[0]), axis=1)
    if ";" in header and spec.decimal is None:  # such spreadsheets group thousands with points
        _settles_mark([column for _, column in table.items()], ".", spec.source)
    return from_table(table, spec)


def _find_header(path: Path, source: str) -> tuple[int, str]:
    """The line that names the action, and how many lines lie above it: a title, or empty ones."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [(n, line) for n, line in enumerate(islice(file, _HEADER_LINES)) if line.strip()]
    if not lines:
        raise ProtoxError(f"{source} holds no steps.")
    return next((entry for entry in lines if _HEADER.search(entry[1])), lines[0])


def from_table(table: pd.DataFrame, spec: DataSpec) -> Trajectories:
    """An `action` column, an optional `episode`, and features. Messages name rows by the index."""
    source = spec.source
    if table.empty:
        raise ProtoxError(f"{source} holds no steps.")
    table = table.set_axis(_headers(table, source), axis=1)
    action_columns = _action_columns(list(table), source)
    features = [name for name in table if name not in ("episode", *action_columns)]
    if not features:
        raise ProtoxError(f"{source} has no feature columns beside its action.")
    if suspects := OUTCOMES.intersection(features):
        log.warning(
            "%s: every column but action and episode is a feature, %s included. "
            "Remove any that the agent didn't see.",
            source,
            " and ".join(sorted(suspects)),
        )
    episode = _episodes(table["episode"], source) if "episode" in table else None
    if episode is not None and (np.diff(episode) < 0).any():
        log.warning("%s isn't ordered by episode. Its rows are used in episode order.", source)
        order = np.argsort(episode, kind="stable")
        table, episode = table.iloc[order], episode[order]
    action_names = _action_names(table["action"], spec) if "action" in table else None
    if action_names:
        codes = {column_key(name): code for code, name in enumerate(action_names)}
        table = table.assign(action=[codes[column_key(name)] for name in table["action"]])
    numbers = _numbers(table[features + action_columns], spec)
    data = from_arrays(numbers[:, : len(features)], numbers[:, len(features) :], episode, spec)
    if action_names:
        actions = Choice.among(range(len(action_names))).replace(names=action_names)
        data = replace(data, actions=actions, alphabetical=spec.action_names is None)
    return replace(data, features=plain_features(features), named_features=True)


def column_key(name: str) -> str:
    """A header without its letter case and spare spaces."""
    return " ".join(name.split()).lower()


def _headers(table: pd.DataFrame, source: str) -> list[str]:
    names = [column_key(str(name)) for name in table.columns]
    for position, name in enumerate(names, start=1):
        if not name or name.startswith("unnamed: "):
            raise ProtoxError(
                f"{source}: column {position} has no header. Name it, or remove it if it only "
                "numbers the rows."
            )
        if names.count(name) > 1:
            raise ProtoxError(f"{source} has two columns named {name!r}. Rename one.")
    return names


def _action_columns(names: list[str], source: str) -> list[str]:
    dimensions = {name: int(m[1]) for name in names if (m := _ACTION_DIMENSION.fullmatch(name))}
    if ("action" in names) == bool(dimensions):
        raise ProtoxError(
            f"{source} needs either a column named action, or columns action_0, action_1, ... "
            f"Its first row has: {', '.join(names)[:200]}."
        )
    return sorted(dimensions, key=dimensions.__getitem__) or ["action"]


def _episodes(column: pd.Series, source: str) -> np.ndarray:
    """Episodes by their numbers, or in order of first appearance if they have names."""
    _refuse_cells(column.isna() | (column == ""), column, source, "is empty")
    numbers = pd.to_numeric(column, errors="coerce")
    if (numbers % 1 == 0).all():
        return numbers.to_numpy(np.int64)
    return pd.factorize(column)[0]


def _action_names(column: pd.Series, spec: DataSpec) -> list[str] | None:
    """If the column holds words only, the actions' names: the user's, or else alphabetical."""
    if pd.api.types.is_numeric_dtype(column):
        return None
    words = column.fillna("").astype(str).map(column_key)
    if words.str.contains(r"^[-+−.,\d]").any() or words.isin(("true", "false")).all():
        return None
    _refuse_cells(words.isin(set(_MISSING) - {"none"}), column, spec.source, "has no value")
    if spec.action_names is None:
        return sorted(set(words))
    known = words.isin([column_key(name) for name in spec.action_names])
    _refuse_cells(~known, column, spec.source, "isn't among the action names given")
    return list(spec.action_names)


def _numbers(table: pd.DataFrame, spec: DataSpec) -> np.ndarray:
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    cells = {name: table[name].astype(str).str.lower().str.replace("−", "-") for name in texts}
    if spec.decimal:
        decimal = _MARKS[spec.decimal]
    else:
        decimal = "," if _settles_mark(cells.values(), ",", spec.source) else "."
    columns = []
    for name in table:
        column = table[name]
        if name in cells:
            text = cells[name].replace({"true": "1", "false": "0"})
            _refuse_cells(text.isna() | text.isin(_MISSING), column, spec.source, "has no value")
            if spec.decimal:  # the other mark then groups thousands
                group = re.escape("," if decimal == "." else ".")
                text = text.str.replace(rf"(?<=\d){group}(?=\d{{3}}(?!\d))", "", regex=True)
            number = _NUMBER.replace(r"\.", re.escape(decimal))
            wrong = ~text.str.fullmatch(number)
            grouped = wrong & text.str.fullmatch(_GROUPED)
            _refuse_cells(grouped, column, spec.source, f"may group its thousands. {_SAY_WHICH}")
            _refuse_cells(wrong, column, spec.source, "isn't a number")
            column = text.str.replace(",", ".").map(float)
        values = column.to_numpy(np.float64, na_value=np.nan)
        _refuse_cells(~np.isfinite(values), table[name], spec.source, "isn't a finite number")
        columns.append(values)
    return np.column_stack(columns)


def _settles_mark(columns: Iterable[pd.Series], mark: str, source: str) -> bool:
    """Whether some number shows `mark` to be the decimal one. Refuses `1,234` where none does."""
    fraction = rf"[-+]?\d*{re.escape(mark)}\d+(?:[eE][-+]?\d+)?"
    marked = [text[text.str.fullmatch(fraction, na=False)] for text in columns]
    if not all(text.str.fullmatch(_THOUSANDS).all() for text in marked):
        return True
    for text in marked:
        _refuse_cells(text.notna(), text, source, f"could be a fraction or thousands. {_SAY_WHICH}")
    return False


def _refuse_cells(
    wrong: "pd.Series | np.ndarray", column: pd.Series, source: str, fault: str
) -> None:
    if wrong.any():
        first = int(np.argmax(np.asarray(wrong)))
        raise ProtoxError(
            f"{source}, row {column.index[first]}, column {column.name!r}: "
            f"{str(column.iloc[first])!r:.60} {fault}."
        )
