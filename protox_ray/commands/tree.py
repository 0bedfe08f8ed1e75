"""`protox tree`: from an agent in its environment, or from demonstrations alone."""

from functools import partial
from typing import Any

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.report import ensure_report
from protox_ray.data.categories import with_flags
from protox_ray.data.splits import Splits, split_for_learning
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.loading.public import load_trajectories
from protox_ray.manifest import Manifest
from protox_ray.progress import bar, log
from protox_ray.report.results import REPORT_FORMAT, TREE_DATA
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.searches import trials_table
from protox_ray.runs.stage import UNFINISHED, Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.storage import Location
from protox_ray.trees.distil import distil
from protox_ray.trees.figures import Measured, measure, measure_fidelity, name_tree
from protox_ray.trees.offline import fit_offline
from protox_ray.trees.samples import Samples
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.teacher import Teacher, as_teacher, groups_of, merged
from protox_ray.trees.viewing import with_earlier_steps
from protox_ray.trees.vocabulary import Vocabulary
from protox_ray.trees.workload import affordable
from protox_ray.workers import one_thread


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
    job = TreeJob.parse(settings)
    wanted = job.part(TreeSettings)
    if (env is None, agent is None) != (data is not None,) * 2:
        raise ProtoxError("A tree needs either --env and --agent, or --data in place of both.")
    if data is not None:
        steps = load_trajectories(data)
        return Result(carry_out("tree", plan_offline_tree(steps, wanted, job), job, out, [steps]))
    spec, source = EnvSpec.parse(env), AgentSpec.parse(agent)
    plan = plan_tree(open_agent(source, spec), source, wanted, job)
    return Result(carry_out("tree", plan, job, out, formerly=[source.name]))


def plan_tree(
    agent: Agent,
    source: AgentSpec,
    settings: TreeSettings,
    job: Job,
    sweep: dict[str, Any] | None = None,
) -> Plan:
    """`sweep` is the search, if any, that chose the settings."""
    teacher = as_teacher(agent, settings)
    affordable(teacher, settings)
    env_id = agent.interface.spec.id
    made_from = fingerprint(
        agent=identity(agent, source),
        tree=settings,
        seed=job.seed,
        sweep=sweep,
        **teaching_of(teacher),
    )
    work = partial(_distil, teacher, source, settings, sweep)
    return Plan(env_id, made_from, work, env_id, agent_files(source))


def teaching_of(teacher: Agent) -> dict[str, Any]:
    """What the settings don't tell: the view's code, and the actions that it counts as one."""
    if not isinstance(teacher.policy, Teacher):
        return {}
    return {"view_code": teacher.interface.digest, "same_actions": teacher.policy.same_actions}


def _distil(
    agent: Agent,
    source: AgentSpec,
    settings: TreeSettings,
    sweep: dict[str, Any] | None,
    workspace: Workspace,
    stage: Stage,
) -> None:
    seed, folder = workspace.job.seed, stage.folder
    if not stage.is_done():
        distilled = distil(agent, settings, seed, workspace.backend.pool)
        with one_thread():
            measured = measure(distilled, agent)
        figures = measured.figures | ({"sweep": sweep} if sweep else {})
        used = {"env": agent.interface.original.spec, "agent": source, "tree": distilled.settings}
        files = files_of(measured)
        files |= result_file(figures, files, seed=seed, **used)
        if distilled.stopped == "interrupted":
            _keep_unfinished(folder, files)
            raise KeyboardInterrupt
        curves = {f"select_return/depth_{d.depth}": d.curve for d in distilled.depths}
        workspace.plot("tree", curves)
        stage.commit(files | ({"trials.csv": trials_table(sweep)} if sweep else {}))
    ensure_report(folder)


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
    playing = {"refine", "sampler", "max_env_steps", "epsilon", "view"}
    if given := sorted(playing & settings.changed().keys()):
        raise ProtoxError(f"The setting {given[0]!r} needs --env and --agent, not --data.")
    if data.alphabetical:
        log.warning(
            "%s has words for actions, so the tree numbers them alphabetically: %s. "
            "If it is to play, list them in the environment's order with --action-names.",
            data.source,
            ", ".join(f"{name} is {number}" for number, name in enumerate(data.actions.names)),
        )
    made_from = fingerprint(data=data, tree=settings, seed=job.seed)
    data = with_flags(data)
    data = with_earlier_steps(data, settings.history) if settings.history else data
    groups_of(settings.same_actions, data.actions)
    Vocabulary.of(data.features or (), settings)
    return Plan(data.source, made_from, partial(_fit, data, split_for_learning(data), settings))


def _fit(
    data: Trajectories, splits: Splits, settings: TreeSettings, workspace: Workspace, stage: Stage
) -> None:
    seed, folder = workspace.job.seed, stage.folder
    if not stage.is_done():
        same = groups_of(settings.same_actions, data.actions)
        taught = merged(data.action, data.mask, data.actions, same)
        train, select, test = (
            Samples(data.numbers(), taught, data.mask)[rows]
            for rows in (splits.train, splits.select, splits.test)
        )
        with (
            one_thread(),
            workspace.backend.pool() as workers,
            bar("Fitting", len(settings.depths)) as advance,
        ):
            tree, scores = fit_offline(
                train, select, data.features or (), data.actions, settings, seed, workers, advance
            )
        named = name_tree(tree, data.features or (), data.preprocessing, test.states, same)
        measured = measure_fidelity({"tree": named}, test, splits.group[splits.test])
        by_depth = [{"depth": depth, "select_fidelity": score} for depth, score in scores.items()]
        figures = measured.figures | {"search": {"by_depth": by_depth}}
        files = files_of(measured) | {"split.json": splits.dumps()}
        used = {"data": data.source, "seed": seed, "tree": settings}
        stage.commit(files | result_file(figures, files, **used))
    ensure_report(folder)
