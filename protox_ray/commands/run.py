"""`protox run`: every stage that applies, in order."""

from collections.abc import Callable
from typing import Any

from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.evaluate import evaluation_stage
from protox_ray.commands.prototypes import Plan, prototype_stage
from protox_ray.commands.record import record_stage
from protox_ray.commands.report import ensure_report
from protox_ray.commands.run_config import RunConfig
from protox_ray.commands.train import prepare_trainer, train_stage
from protox_ray.commands.tree import check_offline, offline_stage, tree_stage
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.progress import log
from protox_ray.report.results import read_result
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Place, Workspace, claim, default_place
from protox_ray.storage import Location
from protox_ray.trees.workload import affordable

# Runs in the claimed folder, and gives the names of the subfolders that hold its results.
Stages = Callable[[Workspace], list[str]]


def run(
    config: Place | None = None, *, out: Place | None = None, trust: bool = False, **settings: Any
) -> Result:
    """Run the whole pipeline; with no `env`, `agent` or `data`, on the demo's Acrobot agent.

    Args:
        config: A YAML file.
        trust: Let the agent's files run their pickled code.
        settings: Its keys, laid over it section by section: `tree={"depth": 3}`.
    """
    job = RunConfig.load(config, settings)
    if trust and job.agent:
        job = job.model_copy(update={"agent": job.agent.replace(trust=True)})
    if job.data:
        stages, subject = _from_data(job, job.data), job.data.source
    else:
        assert job.env is not None
        stages, subject = _from_agent(job, job.env), job.env.id
    root = (
        Location.of(out)
        if out
        else default_place("run", subject, job.agent.name if job.agent else subject)
    )
    with claim(root, "run", job, job.env.id if job.env else None) as workspace:
        parts = stages(workspace)
        figures: dict[str, Any] = {"parts": parts}
        for part in parts:
            found = read_result(root / part)
            figures |= {
                k: found[k]
                for k in ("agent", "tree", "refined", "search", "prototypes")
                if k in found
            }
        Stage(root, "run").commit(result_file(figures, **dict(job)))
        ensure_report(root)
    return Result(root)


def _applicable(job: RunConfig, numbers: bool, pictures: bool, actions: Actions) -> RunConfig:
    """The config without the stages that don't apply."""
    obstacles = {
        "tree": not numbers and "the agent sees no numbers",
        "prototypes": (not pictures and "there are no pictures")
        or (not isinstance(actions, Choice) and "they need discrete actions"),
    }
    skipped = {name: why for name, why in obstacles.items() if why and getattr(job, name)}
    job = job.model_copy(update=dict.fromkeys(skipped))
    reasons = [f"Skipping the {name}: {why}." for name, why in skipped.items()]
    if not (job.tree or job.prototypes):
        raise ProtoxError(" ".join([*reasons, "Neither a tree nor prototypes are left to make."]))
    for reason in reasons:
        log.info("%s", reason)
    return job


def _from_data(job: RunConfig, spec: DataSpec) -> Stages:
    data = load_data(spec)
    job = _applicable(job, data.observation is not None, data.pixels is not None, data.actions)
    splits = job.tree and check_offline(data, job.tree)
    plan = job.prototypes and Plan.of(data, job.prototypes, job.prototypes.spaces(), job.env)

    def stages(workspace: Workspace) -> list[str]:
        if job.tree and splits:
            offline_stage(workspace, workspace.root / "tree", data, splits, job.tree)
        if plan:
            prototype_stage(workspace, workspace.root / "prototypes", plan)
        return _explanations(job)

    return stages


def _from_agent(job: RunConfig, env: EnvSpec) -> Stages:
    given = open_agent(job.agent, env) if job.agent else None
    interface = given.interface if given else inspect_env(env)
    pictures = interface.features is None or (
        interface.has_frames and job.record.frames is not False
    )
    job = _applicable(job, interface.features is not None, pictures, interface.actions)
    recording = job.record.replace(frames=True) if job.prototypes else job.record
    recording.keeps_frames(interface)
    spaces = job.prototypes and job.prototypes.spaces()
    trainer = None if given else prepare_trainer(interface, job.train, job)
    if given and job.tree:
        affordable(given, job.tree)

    def stages(workspace: Workspace) -> list[str]:
        root, agent, source = workspace.root, given, job.agent
        if trainer:
            train_stage(workspace, root / "agent", interface, job.train, trainer)
            source = AgentSpec(source=str(root / "agent"), trust=True)
            agent = open_agent(source, env)
        assert agent is not None
        assert source is not None
        record_stage(workspace, root / "trajectories", agent, recording)
        if job.tree:
            tree_stage(workspace, root / "tree", agent, source, job.tree)
        if job.prototypes and spaces:
            data = load_data(
                DataSpec(source=str(root / "trajectories")), workspace.backend.read_parts
            )
            prototype_stage(
                workspace,
                root / "prototypes",
                Plan.of(data, job.prototypes, spaces, agent.interface.spec),
            )
        if job.tree or not job.prototypes:
            return _explanations(job)
        evaluation_stage(workspace, root / "evaluation", agent, job.prototypes.play_episodes)
        return ["evaluation", "prototypes"]

    return stages


def _explanations(job: RunConfig) -> list[str]:
    return [name for name in ("tree", "prototypes") if getattr(job, name)]
