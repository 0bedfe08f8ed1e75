"""Running an `Experiment` on Ray Tune, which draws, places, retries and stops the trials.

`Tuner.restore` isn't used: it would unpickle files from the run folder, keep the resources of the
earlier cluster and forget ASHA's rungs. The same seed draws the same trials, which then resume.
"""

import logging
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.basic_variant import BasicVariantGenerator

from protox_ray.distributed.backend import Compute, local_device
from protox_ray.distributed.capacity import starved, warn_of_unusable_gpu
from protox_ray.distributed.pool import ATTEMPTS
from protox_ray.distributed.search_space import Dimension
from protox_ray.distributed.session import only_logging
from protox_ray.distributed.trials import Config, Experiment, Trial, Watch, run_trial
from protox_ray.envs.portable import UserSetup
from protox_ray.errors import ProtoxError
from protox_ray.storage import Location
from protox_ray.workers import Report, Train

MAX_REPORTS = 1024  # more than any trial makes, so that ASHA lets the survivors finish
_PRESENT = "_shared"  # a node that lacks this file would keep its checkpoints to itself


@only_logging("ray.tune", logging.CRITICAL)
def search(
    experiment: Experiment,
    compute: Compute,
    resources: dict[str, float],
    setup: UserSetup,
    watch: Watch,
) -> list[Trial]:
    """Run the trials, and give them in the order in which they were drawn."""
    folder, observer = experiment.folder, _Observer(watch, compute.timeout)
    (folder / _PRESENT).write(b"")
    train = ray.put(experiment.train)
    trainable = tune.with_parameters(_trial, work=_TrialSetup(folder, train, setup, compute))
    # Tune's own records are pickles, and quote errors in full, secrets and all. We don't read
    # them, since a trial keeps its own progress, so they stay out of the run's folder.
    scratch = tempfile.TemporaryDirectory()
    tuner = tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
        param_space={key: _domain(values) for key, values in experiment.search_space.space.items()},
        tune_config=_tune_config(experiment, compute.workers),
        run_config=tune.RunConfig(
            name="ray",
            storage_path=scratch.name,
            failure_config=tune.FailureConfig(max_failures=ATTEMPTS - 1),
            callbacks=[observer],
            verbose=0,
        ),
    )
    # Its warnings speak of options that users don't have.
    with scratch, _signal_handlers_kept(), warnings.catch_warnings(action="ignore"):
        tuner.fit()
    if len(observer.ended) < experiment.search_space.trials:
        raise KeyboardInterrupt  # Tune takes Ctrl-C, stops its trials, and returns as if done
    trials = []
    for number, (config, cause) in sorted(observer.ended.items()):
        trial, _ = Trial.load(folder, number, config)
        trials.append(trial.failed(cause) if cause and trial.status != "finished" else trial)
    return trials


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Tune leaves its own handlers behind, and they would swallow the next Ctrl-C."""
    ours = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in ours}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


def _domain(dimension: Dimension) -> Any:
    if dimension.grid:
        return tune.grid_search(list(dimension.grid))
    if dimension.choice:
        return tune.choice(list(dimension.choice))
    span = dimension.uniform or dimension.loguniform
    assert span is not None
    return tune.uniform(*span) if dimension.uniform else tune.loguniform(*span)


def _tune_config(experiment: Experiment, concurrency: int | None) -> tune.TuneConfig:
    search_space, defaults = experiment.search_space, experiment.defaults
    spans = {key: d.uniform or d.loguniform for key, d in search_space.space.items()}
    covers_defaults = search_space.samples > 1 and all(
        span and defaults[key] is not None and span[0] <= defaults[key] <= span[1]
        for key, span in spans.items()
    )
    generator = BasicVariantGenerator(
        points_to_evaluate=[{key: defaults[key] for key in spans}] if covers_defaults else None,
        random_state=experiment.seed,
        max_concurrent=concurrency or 0,
    )
    asha = ASHAScheduler(max_t=MAX_REPORTS, grace_period=1, reduction_factor=2)
    return tune.TuneConfig(
        metric="score",
        mode="max",
        num_samples=search_space.samples,
        search_alg=generator,
        scheduler=asha if search_space.scheduler == "asha" else None,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: f"trial-{_number(trial.trial_id):04d}",
    )


def _number(trial_id: str) -> int:
    """An id is a random prefix and then the trial's place in the draw."""
    return int(trial_id.rpartition("_")[2])


@dataclass(frozen=True)
class _TrialSetup:
    """What every trial gets. `train` is fetched only once the user's code is installed."""

    folder: Location
    train: ray.ObjectRef
    setup: UserSetup
    compute: Compute


def _trial(config: Config, work: _TrialSetup) -> None:
    if work.folder.is_local and not (work.folder / _PRESENT).exists():
        raise ProtoxError(
            f"A node that joined late can't see {work.folder}. "
            "Set PROTOX_STORAGE, or --out, to storage that all nodes share."
        )
    number = _number(tune.get_context().get_trial_id())
    device = local_device(work.compute) if ray.get_gpu_ids() else "cpu"
    notes = {"unusable_gpu": bool(ray.get_gpu_ids()) and device == "cpu"}
    for metrics in run_trial(work.folder, number, config, partial(_train, config, device, work)):
        tune.report(metrics | notes | {"ours": metrics})  # Tune adds its own to the top level


def _train(config: Config, device: str, work: _TrialSetup, state: bytes | None) -> Iterator[Report]:
    work.setup.install()
    train: Train = ray.get(work.train)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(int(tune.get_context().get_trial_resources().head_cpus))
    return train(config, device, state)


class _Observer(tune.Callback):
    """Passes reports on, notes how each trial ends, and gives up if none can be placed."""

    def __init__(self, watch: Watch, timeout: float) -> None:
        self._watch, self._timeout = watch, timeout
        self._busy_at = time.monotonic()
        self._warned_of_gpu = False
        self.ended: dict[int, tuple[Config, str]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune saves its callbacks, and a terminal can't be saved

    def on_step_end(self, trials: list[TuneTrial], **_: Any) -> None:
        if any(trial.status == TuneTrial.RUNNING for trial in trials):
            self._busy_at = time.monotonic()
        elif time.monotonic() - self._busy_at > self._timeout:
            wanted = trials[-1].placement_group_factory.required_resources
            raise starved(wanted, self._timeout)

    def on_trial_result(self, trial: TuneTrial, result: dict[str, Any], **_: Any) -> None:
        if result["unusable_gpu"] and not self._warned_of_gpu:
            warn_of_unusable_gpu("a trial's node")
            self._warned_of_gpu = True
        self._watch(_number(trial.trial_id), result["ours"])

    def on_trial_complete(self, trial: TuneTrial, **_: Any) -> None:
        self.ended[_number(trial.trial_id)] = trial.config, ""

    def on_trial_error(self, trial: TuneTrial, **_: Any) -> None:
        error = trial.get_error()
        cause = str(error.cause) if hasattr(error, "cause") else ""
        self.ended[_number(trial.trial_id)] = trial.config, cause or f"It died {ATTEMPTS} times."
