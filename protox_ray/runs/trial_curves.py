"""A search in TensorBoard: each trial's curves as they come, and its settings under HParams."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from protox_ray.distributed.trials import Metrics, Trial
from protox_ray.storage import Location

if TYPE_CHECKING:
    from protox_ray.curves import Curves


def clear_curves(folder: Location) -> None:
    """Remove TensorBoard's files, which it would otherwise draw together with the new ones."""
    for name in folder.files():
        if (folder / name).name.startswith("events.out.tfevents."):
            (folder / name).delete()


class TrialCurves:
    """One TensorBoard run for each trial, in place of whatever `folder` held."""

    def __init__(self, folder: Location) -> None:
        clear_curves(folder)
        self._folder = folder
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
        for metrics in trial.history:
            self.add(number, metrics)
        with self._writer(number) as writer:
            writer.add_settings(trial.config | {"status": trial.status}, self._name(number))

    def _name(self, number: int) -> str:
        return f"{self._folder.name}/trial-{number:04d}"

    @contextmanager
    def _writer(self, number: int) -> Iterator["Curves"]:
        """A new file each time: an object store can't append, and trials may be thousands."""
        from protox_ray.curves import curves_in

        place = self._folder.parent / self._name(number)
        with place.writing_locally() as folder, curves_in(folder) as writer:
            yield writer
