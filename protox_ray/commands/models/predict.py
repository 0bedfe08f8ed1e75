"""`protox predict`: a finished model on demonstrations, without Ray."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.data.load import place_of
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions, Choice
from protox_ray.errors import ProtoxError
from protox_ray.loading.demonstrations import load_for
from protox_ray.loading.held import GivenModel, model_of
from protox_ray.progress import log
from protox_ray.runs.inputs import check_output
from protox_ray.runs.replaced import write_output
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def predict(model: GivenModel, data: Any, *, out: Place | None = None) -> np.ndarray:
    """The model's action for each row of the demonstrations, by episode and step.

    Args:
        out: A file to save them in as well: `.npy` for this array, or `.csv` for a table in the
            order of the demonstrations' own rows.
    """
    file = Location.of(out) if out else None
    suffix = Path(file.name).suffix if file else None
    if suffix not in (None, ".npy", ".csv"):
        raise ProtoxError(
            f"Can't save actions in {file}: give --out a name that ends in .npy or .csv."
        )
    loaded, inputs = model_of(model), [place_of(DataSpec.parse(data).source)]
    if file:
        check_output(file, inputs)
    steps = load_for(loaded, data, with_actions=False)
    actions = loaded.act(loaded.states_in(steps), steps.mask)
    for caution in steps.cautions:
        log.warning("%s", caution)
    if steps.row is not None and suffix != ".csv":
        log.warning(
            "The actions go by episode and step, and the rows of %s don't. With --out FILE.csv, "
            "each comes with its row.",
            steps.source,
        )
    if file:
        content = _as_csv(actions, loaded.actions, steps) if suffix == ".csv" else _as_npy(actions)
        write_output(file, content, inputs)
    return actions


def _as_npy(actions: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, actions)
    return content.getvalue()


def _as_csv(actions: np.ndarray, kind: Actions, steps: Trajectories) -> bytes:
    row = np.arange(len(steps)) if steps.row is None else steps.row
    columns = {"row": row, "episode": steps.episode, "step": steps.step}
    if isinstance(kind, Choice):
        names = np.array([_as_text(name) for name in kind.names])
        columns |= {"action": actions, "action_name": names[kind.index(actions)]}
    else:
        columns |= {f"action_{index}": part for index, part in enumerate(actions.T)}
    text, order = io.StringIO(), np.argsort(row)
    rows = zip(*(column[order].tolist() for column in columns.values()), strict=True)
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue().encode()


def _as_text(name: str) -> str:
    """On one line, and after an apostrophe where a spreadsheet would take it for a formula."""
    line = " ".join(name.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
