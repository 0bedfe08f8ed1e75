"""`protox run`: the plans of the other commands, one after another in one folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.prototypes import Spaces, plan_prototypes
from protox_ray.commands.record import plan_recording
from protox_ray.commands.report import ensure_report
from protox_ray.commands.run_config import RunConfig
from protox_ray.commands.train import plan_training
from protox_ray.commands.tree import plan_offline_tree, plan_tree
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.progress import log
from protox_ray.prototypes.tutoring.tutor import Tutor
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.pipeline import Substage, run_stages
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Place, Workspace

# Gives the stages one by one, so that each can be planned from what the last has written.
PlanStages = Callable[[Workspace], Iterator[Substage]]

_FROM_THE_AGENT = ("trajectories", "tree", "prototypes")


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
    plan = _plan_from_data(job, job.data) if job.data else _plan_from_agent(job)
    return Result(carry_out("run", plan, job, out))


def _plan_from_data(job: RunConfig, source: DataSpec) -> Plan:
    data = load_data(source)
    numbers = data.is_numbers or bool(job.tree and job.tree.view)  # which is refused
    wanted = _applicable(job, numbers, data.has_pictures)
    plans = {}
    if wanted.tree:
        plans["tree"] = plan_offline_tree(data, wanted.tree, job)
    if wanted.prototypes:
        spaces = wanted.prototypes.spaces()
        plans["prototypes"] = plan_prototypes(data, job.env, wanted.prototypes, spaces, job)
    stages = [Substage(name, plan.run) for name, plan in plans.items()]
    parts = {f"{name} stage": plan.made_from for name, plan in plans.items()}
    return Plan(
        source.source,
        fingerprint(**job.sections(), **parts),
        partial(_run, job, lambda _: iter(stages)),
        env_id=job.env.id if job.env else None,
        subfolders=list(plans),
    )


def _plan_from_agent(job: RunConfig) -> Plan:
    assert job.env is not None
    given = open_agent(job.agent, job.env, job.in_process) if job.agent else None
    interface = given.interface if given else inspect_env(job.env)
    numbers = interface.features is not None
    pictures = not numbers or (interface.has_frames and job.record.frames is not False)
    viewed = bool(job.tree and (job.tree.view or job.tree.history))
    wanted = _applicable(job, numbers or viewed, pictures)
    spaces = wanted.prototypes.spaces() if wanted.prototypes else None
    training = None if given else plan_training(interface, job.train, job)
    # Planned now for a stand-in, the later stages find their mistakes before hours of training.
    agent, source = given or _stand_in(interface), job.agent or AgentSpec(source="")
    playing = _stages_for(agent, source, wanted)

    def stages(workspace: Workspace) -> Iterator[Substage]:
        player = agent
        if training:
            yield Substage("agent", training.run, feeds=_FROM_THE_AGENT)
            trained = AgentSpec(source=str(workspace.root / "agent"), trust=True)
            player = open_agent(trained, interface.spec)
            yield from _stages_for(player, trained, wanted)
        else:
            yield from playing
        if spaces:
            yield _prototype_stage(workspace, player, wanted, spaces)

    searched = spaces if job.workers != 0 else None
    return Plan(
        job.env.id,
        fingerprint(**job.sections(), agent=identity(agent, source), searched=searched),
        partial(_run, job, stages),
        env_id=job.env.id,
        inputs=agent_files(job.agent) if job.agent else (),
        subfolders=_FROM_THE_AGENT + ("agent",) * bool(training),
    )


def _stages_for(agent: Agent, source: AgentSpec, job: RunConfig) -> list[Substage]:
    """Those in which the agent plays."""
    recording = job.record.replace(frames=True) if job.prototypes else job.record
    record = Substage(
        "trajectories", plan_recording(agent, source, recording, job).run, ["prototypes"]
    )
    if job.tree:
        return [record, Substage("tree", plan_tree(agent, source, job.tree, job).run)]
    return [record]


def _prototype_stage(
    workspace: Workspace, agent: Agent, job: RunConfig, spaces: Spaces
) -> Substage:
    assert job.prototypes is not None
    recording = DataSpec(source=str(workspace.root / "trajectories"))
    data = load_data(recording, workspace.backend.read_parts)
    env, tutor = agent.interface.spec, Tutor(agent, data.states().parts, plays=True)
    return Substage(
        "prototypes", plan_prototypes(data, env, job.prototypes, spaces, job, tutor).run
    )


def _run(job: RunConfig, stages: PlanStages, workspace: Workspace, stage: Stage) -> None:
    run_stages(workspace, stage, stages(workspace), settings=dict(job))
    ensure_report(stage.folder)


def _applicable(job: RunConfig, numbers: bool, pictures: bool) -> RunConfig:
    """The config without the stages that don't apply."""
    obstacles = {
        "tree": not numbers and "the agent sees pictures",
        "prototypes": not pictures and "there are no pictures",
    }
    skipped = {name: why for name, why in obstacles.items() if why and getattr(job, name)}
    job = job.model_copy(update=dict.fromkeys(skipped))
    reasons = [f"Skipping the {name}: {why}." for name, why in skipped.items()]
    if not (job.tree or job.prototypes):
        raise ProtoxError(" ".join([*reasons, "Neither a tree nor prototypes are left to make."]))
    for reason in reasons:
        log.info("%s", reason)
    return job


@dataclass(frozen=True)
class _Untrained(Policy):
    actions: Actions

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return np.zeros((len(states), *self.actions.shape))


@dataclass(frozen=True)
class _UntrainedScoring(ScoringPolicy):
    actions: Choice

    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return np.zeros((len(states), len(self.actions)))


def _stand_in(interface: Interface) -> Agent:
    """An agent of the kind that training will give: without memory, and scoring a choice."""
    actions = interface.actions
    policy = _UntrainedScoring(actions) if isinstance(actions, Choice) else _Untrained(actions)
    return Agent(policy, interface, digest="untrained")
