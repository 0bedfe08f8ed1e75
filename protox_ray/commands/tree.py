"""`protox tree`: from an agent in its environment, or from demonstrations alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent, Decision
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.commands.report import ensure_report
from protox_ray.data.splits import Splits, split_for_learning
from protox_ray.data.tables.categories import with_flags
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.nearest import with_nearest
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.loading.agents import open_agent
from protox_ray.loading.public import load_trajectories
from protox_ray.manifest import Manifest
from protox_ray.progress import log
from protox_ray.report.results import REPORT_FORMAT, TREE_DATA
from protox_ray.requirements import Names
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.replaced import find_journal
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.searches import trials_table
from protox_ray.runs.stage import UNFINISHED, Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.storage import Location
from protox_ray.trees.distil import distil
from protox_ray.trees.enforce.building import shielded
from protox_ray.trees.enforce.records import requirement_figures
from protox_ray.trees.enforce.shield import Shield
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.measure.figures import (
    Measured,
    curves_of,
    measure,
    measure_fidelity,
    name_tree,
    sizes_tried,
)
from protox_ray.trees.measure.film import with_pictures
from protox_ray.trees.play.viewing import with_earlier_steps
from protox_ray.trees.refine.journal import RefinementJournal
from protox_ray.trees.search.object_lists import may_have_lists, object_features
from protox_ray.trees.search.offline import check_offline, fit_offline
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.teacher import Teacher, as_teacher, groups_of, merged
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

# What a refinement has played so far. It lies in the tree's folder until the run has finished.
JOURNAL, JOURNAL_FORMAT = "journal.json", Format("protox-journal", 1)


class TreeJob(TreeSettings, Job):
    pass


def fit_tree(
    env: Any = None,
    agent: Any = None,
    *,
    data: Any = None,
    out: Place | None = None,
    **settings: Any,
) -> Result:
    """Distil a tree from `agent` in `env`, or fit one to `data`."""
    env = with_seats(env, settings)
    job = TreeJob.parse(settings)
    wanted = job.part(TreeSettings)
    if (env is None, agent is None) != (data is not None,) * 2:
        raise ProtoxError("A tree needs either --env and --agent, or --data in place of both.")
    if data is not None:
        steps = load_trajectories(data)
        return Result(carry_out("tree", plan_offline_tree(steps, wanted, job), job, out))
    spec, source = EnvSpec.parse(env), AgentSpec.parse(agent)
    plan = plan_tree(open_agent(source, spec, job.in_process), source, wanted, job)
    return Result(carry_out("tree", plan, job, out))


def plan_tree(
    agent: Agent,
    source: AgentSpec,
    settings: TreeSettings,
    job: Job,
    sweep: dict[str, Any] | None = None,
) -> Plan:
    """`sweep` is the search, if any, that chose the settings."""
    teacher = as_teacher(agent, settings)
    planned(teacher, shielded(Names.of(teacher.interface), settings)[1])
    env_id = agent.interface.spec.id
    made_from = fingerprint(
        agent=identity(agent, source),
        tree=settings,
        seed=job.seed,
        sweep=sweep,
        **teaching_of(teacher),
        **_insisted(settings),
    )
    work = partial(_distil, teacher, source, settings, sweep)
    return Plan(env_id, made_from, work, env_id, agent_files(source))


def teaching_of(teacher: Agent) -> dict[str, Any]:
    """What the settings don't tell: the view's code, and the actions that it counts as one."""
    if not isinstance(teacher.policy, Teacher):
        return {}
    return {"view_code": teacher.interface.digest, "same_actions": teacher.policy.same_actions}


def _insisted(settings: TreeSettings) -> dict[str, Any]:
    """Settings that were given at their defaults. Left out, the search might have chosen others."""
    adjustable = {"samples", "rounds", "round_samples", "candidates", "select_episodes"}
    names = sorted(adjustable & settings.given - settings.changed().keys())
    return {"insisted": names} if names else {}


def _distil(
    agent: Agent,
    source: AgentSpec,
    settings: TreeSettings,
    sweep: dict[str, Any] | None,
    workspace: Workspace,
    stage: Stage,
) -> None:
    seed, folder, resumed = workspace.job.seed, stage.folder, _journal(stage)
    if not stage.is_done():
        journal = resumed if settings.refine else None
        distilled = distil(agent, settings, seed, workspace.backend.pool, journal)
        if journal:
            journal.save()
        with one_thread():
            measured = measure(distilled, agent)
            if not distilled.error:
                measured = with_pictures(measured, distilled, agent)
        figures = measured.figures | ({"sweep": sweep} if sweep else {})
        figures |= requirement_figures(distilled.enforced, distilled.costs)
        used = {"env": agent.interface.original.spec, "agent": source, "tree": distilled.settings}
        files = files_of(measured)
        weak = weakness(agent, figures["agent"]["return_mean"])
        files |= result_file(figures, files, inputs=[agent, *weak], seed=seed, **used)
        if distilled.error:
            _keep_unfinished(folder, files)
            raise distilled.error
        assert distilled.search is not None
        by = distilled.search.learner.unit
        curves = {f"select_return/{by}_{n}": curve for n, curve in curves_of(distilled).items()}
        with workspace.curves("tree") as writer:
            writer.add_curves(curves)
        stage.commit(files | ({"trials.csv": trials_table(sweep)} if sweep else {}))
    (folder / JOURNAL).delete()
    ensure_report(folder)


def _journal(stage: Stage) -> RefinementJournal | None:
    """That of an unfinished run of this command, or a new one. Another run's is set aside."""
    made_from, file = stage.made_from, stage.folder / JOURNAL
    if not isinstance(made_from, Fingerprint):
        return None
    header = {"run": made_from.name}
    if entries := find_journal(file, JOURNAL_FORMAT, **header).get("entries", {}):
        log.info("Resuming: the episodes in %s aren't played again.", file)
    return RefinementJournal(
        entries, lambda e: file.write(JOURNAL_FORMAT.dumps(header | {"entries": e}, None))
    )


def files_of(measured: Measured) -> dict[str, bytes]:
    return measured.files() | {TREE_DATA: REPORT_FORMAT.dumps(measured.drawn, indent=None)}


def _keep_unfinished(folder: Location, files: dict[str, bytes]) -> None:
    """Beside a finished tree, never in place of it."""
    earlier = Manifest.read(folder)
    place = folder / "interrupted" if earlier and earlier.fingerprint != UNFINISHED else folder
    Stage(place, UNFINISHED).commit(files)
    log.warning("The best tree so far is in %s. It hasn't played its test episodes.", place)


def plan_offline_tree(data: Trajectories, settings: TreeSettings, job: Job) -> Plan:
    data.numbers()
    check_offline(settings)
    made_from = fingerprint(data=data, tree=settings, seed=job.seed, **_insisted(settings))
    data = with_flags(data)
    data = with_earlier_steps(data, settings.history) if settings.history else data
    groups_of(settings.same_actions, data.actions)
    features, splits = data.features or (), split_for_learning(data)
    float32 = range(len(features)) if data.numbers().dtype == np.float32 else ()
    if may_have_lists(features, settings):
        train = Samples(data.numbers(), data.action)[splits.train]
        found = object_features(features, data.actions, train, settings)
        features += found
        data = replace(data, observation=with_nearest(data.numbers(), found), features=features)
    shield, settings = shielded(Names(features, data.actions, frozenset(float32)), settings)
    learner = learner_for(features, data.actions, settings)
    work = partial(_fit, data, splits, learner, shield)
    return Plan(data.source, made_from, work)


def _fit(
    data: Trajectories,
    splits: Splits,
    learner: Learner,
    shield: Shield | None,
    workspace: Workspace,
    stage: Stage,
) -> None:
    settings, seed, folder = learner.settings, workspace.job.seed, stage.folder
    if not stage.is_done():
        same = groups_of(settings.same_actions, data.actions)
        taught = merged(data.action, data.mask, data.actions, same)
        train, select, test = (
            Samples(data.numbers(), taught, data.mask)[rows]
            for rows in (splits.train, splits.select, splits.test)
        )
        if shield:
            shield.prefer(train.states, train.masks, Decision(train.actions))
        with one_thread(), workspace.backend.pool() as workers:
            tree, search = fit_offline(learner, train, select, seed, workers)
        enforced = {"tree": shield.enforced(tree)} if shield else {}
        tree = enforced["tree"].tree if enforced else tree
        named = name_tree(tree, data.features or (), data.preprocessing, test.states, same)
        tried = sizes_tried(search, lambda trial: {"select_fidelity": trial.best.mean})
        measured = measure_fidelity({"tree": named}, test, splits.group[splits.test], tried)
        files = files_of(measured) | {"split.json": splits.dumps()}
        used = {"data": data.source, "seed": seed, "tree": settings}
        figures = measured.figures | requirement_figures(enforced, None)
        stage.commit(files | result_file(figures, files, inputs=[data], **used))
    ensure_report(folder)
