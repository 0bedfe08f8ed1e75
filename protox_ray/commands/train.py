"""`protox train`: an agent to explain, the best of its checkpoints on selection episodes."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training.env import mask_cautions
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.agents.weakness import weakness
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.intervals import summarise_returns
from protox_ray.loading.agents import open_agent
from protox_ray.manifest import MARKER
from protox_ray.progress import Advance, bar
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.runs.fingerprint import Fingerprint
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.seeds import DataSplit
from protox_ray.storage import Location
from protox_ray.workers import one_thread

# Episodes that choose among the checkpoints, and that test the chosen one.
EPISODES = (20, 100)
PIXEL_EPISODES = (4, 10)

# Trains, writing checkpoints into the first folder and curves into the second.
Trainer = Callable[[Workspace, Path, Path], list[Path]]


class TrainJob(TrainSettings, Job):
    pass


def train(env: Any, *, out: Place | None = None, **settings: Any) -> Result:
    """Train an agent. `out` is a folder, or a `.zip` with a folder of the same name beside it."""
    job, spec = TrainJob.parse(settings), EnvSpec.parse(env)
    file = Location.of(out) if out else None
    if file and file.name.endswith(".zip"):
        out = str(_folder_beside(file, job))
    plan = plan_training(inspect_env(spec), job.part(TrainSettings), job)
    root = carry_out("train", plan, job, out)
    if file and file != root:
        file.write((root / "agent.zip").read())
    return Result(root)


def _folder_beside(file: Location, job: TrainJob) -> Location:
    root = file.parent / file.name.removesuffix(".zip")
    if job.library == "rllib":
        raise ProtoxError(f"An RLlib checkpoint is a folder, so --out can't be {file.name}.")
    copy = root / "agent.zip"
    if file.exists() and not (
        (root / MARKER).exists() and copy.exists() and copy.read() == file.read()
    ):
        raise ProtoxError(f"{file} exists, and protox didn't write it. Choose another --out.")
    return root


def plan_training(interface: Interface, settings: TrainSettings, job: Job) -> Plan:
    prepare = _rllib_trainer if settings.library == "rllib" else _sb3_trainer
    work = partial(_train, interface, settings, prepare(interface, settings, job))
    made_from = Fingerprint({"env": interface, "train": settings, "seed": job.seed})
    return Plan(interface.spec.id, made_from, work, interface.spec.id)


def _sb3_trainer(interface: Interface, settings: TrainSettings, job: Job) -> Trainer:
    from protox_ray.agents.training.sb3 import build_model, preset_for

    small = interface.features is not None and job.device == "auto"  # a GPU would only slow it
    steps = settings.steps or preset_for(interface, settings).steps
    build_model(interface, settings, job.seed, "cpu").get_env().close()  # type: ignore[union-attr]

    def trainer(workspace: Workspace, folder: Path, curves: Path) -> list[Path]:
        training = partial(_train_sb3, interface, settings, job.seed, steps)
        with bar("Training the agent", steps) as advance:
            names = workspace.backend.train(training, [folder, curves], advance, small=small)
        return [folder / name for name in names]

    return trainer


def _train_sb3(
    interface: Interface,
    settings: TrainSettings,
    seed: int,
    steps: int,
    device: str,
    folders: Sequence[Path],
    advance: Advance,
) -> list[str]:
    """This may run on a worker, whose folders aren't ours, so it gives the checkpoints' names."""
    from protox_ray.agents.training.sb3 import build_model, train_sb3

    model, (folder, curves) = build_model(interface, settings, seed, device), folders
    paths = train_sb3(model, steps, settings.checkpoints, folder, curves, advance)
    return [path.name for path in paths]


def _rllib_trainer(interface: Interface, settings: TrainSettings, job: Job) -> Trainer:
    if job.workers == 0:
        raise ProtoxError("RLlib needs Ray, so it can't train with --workers 0.")
    from protox_ray.agents.training.rllib import configure, preset_for, train_rllib

    config = configure(interface, settings, job.seed)
    steps = settings.steps or preset_for(interface).steps

    def trainer(workspace: Workspace, folder: Path, curves: Path) -> list[Path]:
        workspace.backend.start_ray()
        runners = min(workspace.backend.cpus() - 1, preset_for(interface).envs)  # one CPU learns
        with one_thread(), bar("Training the agent", steps) as advance:
            return train_rllib(
                config,
                interface,
                runners=runners,
                steps=steps,
                checkpoints=settings.checkpoints,
                folder=folder,
                curves=curves,
                advance=advance,
            )

    return trainer


def _train(
    interface: Interface,
    settings: TrainSettings,
    trainer: Trainer,
    workspace: Workspace,
    stage: Stage,
) -> None:
    if stage.is_done():
        return
    with tempfile.TemporaryDirectory() as scratch:
        with workspace.curve_folder("agent") as curves:
            paths = trainer(workspace, Path(scratch, "checkpoints"), curves)
        agents = [open_trained(str(path), interface.spec) for path in paths]
        best, returns = _choose_and_test(agents, workspace)
        files = _contents(Path(scratch), "") | _as_the_agent(paths[best])
    figures = {"agent": summarise_returns(returns), "checkpoint": paths[best].name}
    used = {"env": interface.spec, "seed": workspace.job.seed, "train": settings}
    cautions = *weakness(agents[best], returns), *mask_cautions(agents[best])
    stage.commit(files | result_file(figures, inputs=[agents[best], *cautions], **used))


def open_trained(source: str, env: EnvSpec) -> Agent:
    """An agent that we trained ourselves, and so can trust."""
    return open_agent(AgentSpec(source=source, trust=True), env, quiet=True)


def _choose_and_test(agents: list[Agent], workspace: Workspace) -> tuple[int, np.ndarray]:
    interface, seed = agents[0].interface, workspace.job.seed
    select, test = EPISODES if interface.features else PIXEL_EPISODES
    total = len(agents) * select + test
    with workspace.backend.pool() as workers, bar("Choosing a checkpoint", total) as advance:
        runner, policies = (
            Runner(interface, workers, StepBudget()),
            [agent.policy for agent in agents],
        )
        means = runner.returns(
            policies, interface.episode_seeds(seed, DataSplit.SELECT, select), advance
        ).mean(axis=1)
        best = int(np.flatnonzero(means == means.max())[-1])
        (returns,) = runner.returns(
            [policies[best]], interface.episode_seeds(seed, DataSplit.TEST, test), advance
        )
    return best, returns


def _as_the_agent(checkpoint: Path) -> dict[str, bytes]:
    if checkpoint.is_dir():
        return _contents(checkpoint, "agent/")
    return {"agent.zip": checkpoint.read_bytes()} | _contents(checkpoint.with_suffix(""), "")


def _contents(folder: Path, prefix: str) -> dict[str, bytes]:
    place = Location.of(folder)
    return {prefix + name: (place / name).read() for name in place.files()}
