"""A search in TensorBoard: each trial's curves as they come, and its settings under HParams."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

from protox_ray.distributed.trials import Metrics, Trial
from protox_ray.storage import Location

if TYPE_CHECKING:
    from tensorboardX import SummaryWriter


def clear_curves(folder: Location) -> None:
    """Remove TensorBoard's files, which it would otherwise draw together with the new ones."""
    for name in folder.files():
        if (folder / name).name.startswith("events.out.tfevents."):
            (folder / name).delete()


class TrialCurves:
    """One TensorBoard run for each trial, in place of whatever `folder` held."""

    def __init__(self, folder: Location) -> None:
        clear_curves(folder)
        self._folder, self._files = folder, count()
        self._written: set[tuple[int, float]] = set()

    def add(self, number: int, metrics: Metrics) -> bool:
        """Write a report, and say whether it is new: a trial that starts again repeats itself."""
        step = metrics.get("steps", 0)
        if (number, step) in self._written:
            return False
        self._written.add((number, step))
        with self._writer(number) as writer:
            for key in metrics.keys() - {"steps"}:
                writer.add_scalar(key, metrics[key], step)
        return True

    def finish(self, number: int, trial: Trial) -> None:
        from tensorboardX.summary import hparams

        for metrics in trial.history:
            self.add(number, metrics)
        # Without the summary of the experiment, which comes first, TensorBoard takes its columns
        # from all runs. With it, only one search of the folder would be shown.
        _, start, end = hparams(trial.config | {"status": trial.status}, {})
        with self._writer(number) as writer:
            writer.file_writer.add_summary(start)
            writer.file_writer.add_summary(end)

    @contextmanager
    def _writer(self, number: int) -> Iterator["SummaryWriter"]:
        """A new file each time: an object store can't append, and trials may be thousands."""
        from tensorboardX import SummaryWriter

        with (
            (self._folder / f"trial-{number:04d}").writing_locally() as folder,
            SummaryWriter(str(folder), filename_suffix=f".{next(self._files):08d}") as writer,
        ):
            yield writer
