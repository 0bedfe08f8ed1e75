"""A search as a stage: its trials run once, and the best is kept."""

import csv
import io
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.distributed.search_space import BUILT_IN, SearchSpace, Target
from protox_ray.distributed.trials import Experiment, Metrics, Trial
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.progress import bar, log
from protox_ray.report.common.trade_offs import TRADE_OFFS, front
from protox_ray.runs.fingerprint import Fingerprint
from protox_ray.runs.trial_curves import TrialCurves
from protox_ray.runs.workspace import Job, Workspace
from protox_ray.settings import Settings
from protox_ray.storage import Location
from protox_ray.workers import Train

SEARCH_FORMAT = Format("protox-search", 1)
_RECORD, _CHECKPOINT = "search.json", "checkpoint.bin"


def read_space(
    target: Target, path: str | None, kind: type[Settings], fixed: set[str]
) -> SearchSpace:
    """A user's space, or else ours, less the settings that the user has fixed."""
    search_space = SearchSpace.read(Path(path) if path else BUILT_IN / f"{target}.yaml")
    if search_space.target != target:
        raise ProtoxError(
            f"{path} searches the {search_space.target}, and is given for the {target}."
        )
    search_space.check(kind)
    if path and (both := sorted(fixed & search_space.space.keys())):
        log.warning("%s is set, so the search in %s leaves it alone.", " and ".join(both), path)
    return search_space.without(fixed)


@dataclass(frozen=True)
class SearchPlan:
    """A search of `search_space` around `settings`, on whatever `inputs` is the fingerprint of.

    Attributes:
        unset: What the first trial takes for settings whose default is None.
    """

    search_space: SearchSpace
    settings: Settings
    inputs: Fingerprint
    job: Job
    unset: dict[str, Any] = field(default_factory=dict)

    @property
    def made_from(self) -> Fingerprint:
        searched = self.search_space if self.job.workers != 0 else None
        parts = {"of": self.inputs, "around": self.settings, "space": searched}
        label = f"{self.search_space.target}-"
        return Fingerprint(parts | {"seed": self.job.seed}, label, self.inputs.revision)

    def trials_folder(self, tune: Location) -> Location:
        """Where trials keep their progress. Only the very same search may go on from there."""
        made_from = self.made_from
        return tune / (made_from.name if made_from.is_sure else made_from.label + uuid.uuid4().hex)


@dataclass(frozen=True)
class Searched:
    """The best trial's settings and checkpoint, and a row for every trial."""

    config: dict[str, Any]
    checkpoint: bytes
    trials: list[dict[str, Any]]


def search_stage(
    workspace: Workspace, search: SearchPlan, train: Train, reports: int, description: str
) -> Searched:
    """`reports` is about how many times a trial reports, for the progress bar."""
    search_space, tune = search.search_space, workspace.root / "tune"
    stage = workspace.stage(tune / f"best-{search_space.target}", search.made_from, derived=True)
    if not stage.is_done():
        around = dict(search.settings) | search.unset
        defaults = {key: around[key] for key in search_space.space}
        folder = search.trials_folder(tune)
        experiment = Experiment(folder, train, search_space, defaults, workspace.job.seed)
        trials = _run(experiment, workspace, reports, description)
        best = _best(trials, search_space.target)
        rows = [
            {
                "config": t.config,
                "status": t.status,
                "best": t is best,
                "metrics": (t.history or [{}])[-1],
            }
            for t in trials
        ]
        record = SEARCH_FORMAT.dumps({"config": best.config, "trials": rows})
        stage.commit({_RECORD: record, _CHECKPOINT: best.state()})
    record_file = stage.folder / _RECORD
    stored = SEARCH_FORMAT.loads(record_file.read(), str(record_file))
    return Searched(checkpoint=(stage.folder / _CHECKPOINT).read(), **stored)


def _run(
    experiment: Experiment, workspace: Workspace, reports: int, description: str
) -> list[Trial]:
    backend, search_space = workspace.backend, experiment.search_space
    curves = TrialCurves(workspace.root / "tensorboard" / search_space.target)
    if experiment.folder.exists():
        log.info("Going on with the search in %s", experiment.folder)
    with bar(description, backend.trial_count(search_space) * reports) as advance:

        def watch(number: int, metrics: Metrics) -> None:
            advance(curves.add(number, metrics))

        trials = backend.search(experiment, watch)
    for number, trial in enumerate(trials):
        curves.finish(number, trial)
    return trials


def _best(trials: list[Trial], target: Target) -> Trial:
    """The earliest of the finished trials with the highest score."""
    finished = [trial for trial in trials if trial.status == "finished"]
    causes = [trial.cause for trial in trials if trial.status == "failed"]
    if not finished:
        raise ProtoxError(f"No {target} trial finished. {causes[0] if causes else ''}".strip())
    if causes:
        log.warning("%d of %d %s trials failed. %s", len(causes), len(trials), target, causes[0])
    return max(finished, key=lambda trial: trial.history[-1]["score"])


def trials_table(searches: dict[str, list[dict[str, Any]]]) -> bytes:
    """Each search's trials as rows of one CSV file."""
    rows = [
        {"search": target, "trial": number, "status": row["status"], "best": row["best"]}
        | {"front": on_front}
        | row["config"]
        | row["metrics"]
        for target, trials in searches.items()
        for number, (row, on_front) in enumerate(zip(trials, _front(target, trials), strict=True))
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _front(target: str, trials: list[dict[str, Any]]) -> list[bool]:
    """For each trial, whether it finished and no other that did is as good and better."""
    trade_off = TRADE_OFFS[target]
    points = [
        [row["metrics"][trade_off.costs[0]], row["metrics"][trade_off.gain]]
        if row["status"] == "finished"
        else None
        for row in trials
    ]
    unbeaten = front(np.array(list(filter(None, points)))).tolist()
    return [point in unbeaten for point in points]
