"""`protox diagnose`: why an agent that works at home fails here."""

from functools import partial
from typing import Any

from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.diagnosis.diagnosis import Diagnoser
from protox_ray.audits.diagnosis.settings import DiagnoseSettings
from protox_ray.audits.diagnosis.undoing import (
    ADAPTER_FILE,
    adapter_arguments,
    adapter_file,
    known_bounds,
)
from protox_ray.audits.diagnosis.worlds import BothWorlds, DiagnosisProgress
from protox_ray.commands.report import ensure_report
from protox_ray.data.load import place_of
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.loading.moved import Move, home_of
from protox_ray.report.common.commands import are_objects
from protox_ray.rollouts.runner import OutOfStepsError, StepBudget
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.journal import Journal
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace

PROGRESS_FORMAT = Format("protox-diagnosis-progress", 1)
_OF_A_GAME = (
    "adapter.py wraps an environment of one agent. In this game, make its changes for each of the "
    "agent's seats yourself."
)


class DiagnoseJob(DiagnoseSettings, Job):
    pass


def diagnose(
    env: Any, agent: Any, *, home: Any = None, out: Place | None = None, **settings: Any
) -> Result:
    """Find why `agent` fails in `env`, and write an `adapter.py` that undoes what can be undone.

    Args:
        home: The environment in which it works, or a recording made there. Without one, `env` is
            held to what the agent's own file says.

    Returns:
        Under `diagnosis`, the `causes`, which are none where nothing is wrong. Test episode `i`
        resets with `seed + i`.
    """
    env = with_seats(env, settings)
    job = DiagnoseJob.parse(settings)
    move = Move(AgentSpec.parse(agent), EnvSpec.parse(env), home_of(home))
    wanted, env_id = job.part(DiagnoseSettings), move.env.id
    budget = StepBudget(wanted.step_limit(move.here.agent.interface))
    made_from = fingerprint(
        here=identity(move.here.agent, move.source),
        home=move.home and identity(move.home.agent, move.source),
        recording=move.data,
        returns=move.recording and repr(move.recording.returns),
        diagnose=wanted,
        seed=job.seed,
    )
    inputs = [*agent_files(move.source), *([place_of(move.data.source)] if move.data else [])]
    work = partial(_diagnose, move, wanted, budget, made_from)
    return Result(carry_out("diagnose", Plan(env_id, made_from, work, env_id, inputs), job, out))


def _diagnose(
    move: Move,
    settings: DiagnoseSettings,
    budget: StepBudget,
    made_from: Fingerprint,
    workspace: Workspace,
    stage: Stage,
) -> None:
    if not stage.is_done():
        seed, journal = workspace.job.seed, Journal(stage.folder, PROGRESS_FORMAT, made_from)
        # A function may have read other weights this time.
        progress = journal.read(DiagnosisProgress) if made_from.is_sure else DiagnosisProgress()
        with workspace.backend.pool() as workers:
            places = move.here, move.home, move.with_arguments
            worlds = BothWorlds(*places, workers, budget, progress, journal.keep)
            try:
                found, undone = Diagnoser(
                    worlds, move.recording, move.vocabulary, settings, seed
                ).run()
            except OutOfStepsError:
                raise ProtoxError(
                    f"{budget.limit:,} steps are too few to compare returns. Raise --max-env-steps."
                ) from None
        arguments = adapter_arguments(undone, *move.here.sizes)
        if undone and move.known_spaces:
            arguments |= known_bounds(move.here.raw, move.known_spaces)
        sentences = [cause.sentence for cause in found.causes if cause.in_adapter]
        of_game = [_OF_A_GAME] * bool(sentences and move.here.agent.interface.seating)
        result = result_file(
            {"diagnosis": found.stored(), "env_steps": budget.spent},
            inputs=[move.here.agent, move.home.agent if move.home else None, move.data, *of_game],
            env=move.env,
            agent=move.source,
            home=move.origin,
            given_as_object=are_objects([move.source]),
            diagnose=settings,
            seed=seed,
        )
        stage.commit({ADAPTER_FILE: adapter_file(arguments, sentences)} | result)
        journal.delete()
    ensure_report(stage.folder)
