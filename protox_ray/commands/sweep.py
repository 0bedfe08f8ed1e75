"""`protox sweep`: a Ray Tune search whose best trial becomes an ordinary output folder."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.tree import TreeJob, plan_tree, teaching_of
from protox_ray.distributed.backend import Backend, Compute
from protox_ray.distributed.search_space import BUILT_IN, Dimension, SearchSpace
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result
from protox_ray.runs.searches import SearchPlan, read_space, search_stage
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.trees.distil import distil
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.teacher import as_teacher
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Report


def sweep(
    configs: Place | Sequence[Place],
    *,
    data: Any = None,
    env: Any = None,
    agent: Any = None,
    out: Place | None = None,
    **settings: Any,
) -> Result:
    """Search the encoder, ProtoX or both on `data`, or search trees for `agent` in `env`.

    Args:
        configs: Files like those in `tune_configs/`, or the names `encoder`, `protox` and `tree`.
    """
    env = with_seats(env, settings)
    paths = _by_target([configs] if isinstance(configs, str | os.PathLike) else configs)
    if "tree" in paths:
        if len(paths) > 1 or env is None or agent is None or data is not None:
            raise ProtoxError("A tree sweep takes one config, --env and --agent, and no --data.")
        trees, source = TreeJob.parse(settings), AgentSpec.parse(agent)
        plan = _plan_tree_sweep(paths["tree"], EnvSpec.parse(env), source, trees)
        _check_searched(paths, trees)
        return Result(carry_out("sweep", plan, trees, out))
    if data is None:
        raise ProtoxError("An encoder or ProtoX sweep takes --data.")
    from protox_ray.commands.prototypes import PrototypeJob, run_prototypes  # they load torch

    job = PrototypeJob.parse(settings | {f"{target}_space": path for target, path in paths.items()})
    encoder, layers = (s if s.target in paths else s.without(set(s.space)) for s in job.spaces())
    _check_searched(paths, job)
    return run_prototypes("sweep", job, (encoder, layers), data, env, out, agent)


def _check_searched(paths: dict[str, str], job: Job) -> None:
    """Without Ray a search tries only the defaults, which a user's own space needn't even hold."""
    own = [path for path in paths.values() if Path(path).parent != BUILT_IN]
    if own and job.workers == 0:
        raise ProtoxError(
            f"With --workers 0 there is no search, so nothing in {own[0]} would be tried. "
            "Leave it out, or give --workers 1."
        )


def _by_target(configs: Sequence[Place]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for config in configs:
        ours = BUILT_IN / f"{config}.yaml"
        path = ours if config in ("encoder", "protox", "tree") else Path(config)
        target = SearchSpace.read(path).target
        if target in paths:
            raise ProtoxError(f"{paths[target]} and {config} both search the {target}. Give one.")
        paths[target] = str(path)
    if not paths:
        raise ProtoxError("Give a search space, such as tune_configs/protox.yaml.")
    return paths


def _plan_tree_sweep(path: str, env: EnvSpec, source: AgentSpec, job: TreeJob) -> Plan:
    search_space = read_space("tree", path, TreeSettings, job.model_fields_set)
    agent, base = open_agent(source, env, job.in_process), job.part(TreeSettings)
    plan = plan_tree(agent, source, base, job)
    if Path(path).parent == BUILT_IN and as_teacher(agent, base).policy.remembers:
        search_space = _without_made_up_states(search_space)
    for key, dimension in search_space.space.items():
        for value in dimension.examples():
            tried = base.replace(**{key: value})
            planned(as_teacher(agent, tried), tried)
    subject = identity(agent, source).inputs | teaching_of(as_teacher(agent, base))
    search = SearchPlan(search_space, base, fingerprint(**subject), job)

    def work(workspace: Workspace, stage: Stage) -> None:
        trial = partial(_tree_trial, agent, base, job.seed)
        found = search_stage(workspace, search, trial, 1, "Searching trees")
        # Seeds belong to fits and episodes, so this finds the best trial's tree again.
        best = plan_tree(agent, source, base.replace(**found.config), job, {"tree": found.trials})
        best.run(workspace, stage.folder)

    return replace(plan, made_from=search.made_from, work=work)


def _without_made_up_states(search_space: SearchSpace) -> SearchSpace:
    """Our own space, less the sampler that can't ask this agent. A user's is refused instead."""
    space = dict(search_space.space)
    if "sampler" in space:
        space["sampler"] = Dimension(
            grid=tuple(s for s in space["sampler"].examples() if s != "box")
        )
    return search_space.replace(space=space)


def _tree_trial(
    agent: Agent, settings: TreeSettings, seed: int, changes: dict[str, Any], *_: Any
) -> Iterator[Report]:
    """A tree that matches the agent beats any that doesn't, and then fewer parameters win."""
    settings = settings.replace(**changes)
    distilled = distil(as_teacher(agent, settings), settings, seed, Backend(Compute()).pool)
    reference, search = distilled.reference, distilled.search
    assert search is not None
    mean = max(trial.best.mean for trial in (*search.trials, search.chosen))
    matches = search.chosen.matches
    parameters = distilled.trees["tree"].parameters
    score = 1 / parameters if matches else min(0.0, mean - float(reference.final_returns.mean()))
    yield Report(
        {
            "select_return": mean,
            "matches_agent": float(matches),
            "parameters": parameters,
            "score": score,
        },
        b"",
    )
