"""`protox prototypes`: ProtoX from demonstrations, and from the agent if that is given."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic import Field

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.report import ensure_report
from protox_ray.commands.tutoring import tutoring_stage
from protox_ray.data.matching import interface_for_frames
from protox_ray.data.splits import Splits, split_for_learning
from protox_ray.data.trajectories import Trajectories
from protox_ray.distributed.backend import Backend, is_remote, local_device
from protox_ray.distributed.search_space import BUILT_IN, SearchSpace
from protox_ray.envs.actions import Actions, Choice, Choices
from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.parts import Parts
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.public import load_trajectories
from protox_ray.loading.tutors import check_authorship, open_tutor
from protox_ray.progress import bar, log
from protox_ray.prototypes.measure.returns import measure_returns
from protox_ray.prototypes.settings import (
    EncoderSettings,
    LayerSettings,
    ModelSettings,
    TutoringSettings,
)
from protox_ray.prototypes.tutoring.tutor import Tutor
from protox_ray.report.results import PROTOTYPE_DATA, REPORT_FORMAT
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.searches import SearchPlan, read_space, search_stage, trials_table
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.workers import Train

if TYPE_CHECKING:
    from protox_ray.prototypes.encoder.embeddings import Embedder
    from protox_ray.prototypes.training import Trained

# The encoder's search space, and the layers'.
Spaces = tuple[SearchSpace, SearchSpace]
Trials = dict[str, list[dict[str, Any]]]

_DOING = {"encoder": "Pre-training encoders", "protox": "Training prototypes"}
# What our own search of encoders leaves alone. `paper` keeps its loss, and `authors` trains none.
_NOT_SEARCHED = {
    "supervised": set(),
    "paper": {"quadruplet"},
    "authors": {"quadruplet", "margin_near", "margin_far"},
}


class PrototypeSettings(ModelSettings):
    """All of ProtoX's settings. One that is set here is left out of the searches.

    Attributes:
        encoder_space: The encoder's search space. Unset, `tune_configs/encoder.yaml`.
        protox_space: The layers' search space. Unset, `tune_configs/protox.yaml`.
        play_episodes: How many test episodes the model and its agent play, given an environment.
    """

    encoder_space: str | None = None
    protox_space: str | None = None
    play_episodes: int = Field(20, ge=1)

    def spaces(self) -> Spaces:
        fixed = self.model_fields_set
        ours = self.encoder_space in (None, str(BUILT_IN / "encoder.yaml"))
        idle = _NOT_SEARCHED[self.recipe] if ours else set()
        return (
            read_space("encoder", self.encoder_space, EncoderSettings, fixed).without(idle),
            read_space("protox", self.protox_space, LayerSettings, fixed),
        )


class PrototypeJob(PrototypeSettings, Job):
    pass


def fit_prototypes(
    data: Any, *, env: Any = None, agent: Any = None, out: Place | None = None, **settings: Any
) -> Result:
    """Train ProtoX on demonstrations.

    Args:
        env: The model also plays there, and is judged against the `agent`, if that is given.
        agent: The model also learns from its answers, on fresh states too if there is an `env`,
            and its maps are checked against it.
    """
    job = PrototypeJob.parse(settings)
    return run_prototypes("prototypes", job, job.spaces(), data, env, out, agent)


def run_prototypes(
    command: str,
    job: PrototypeJob,
    spaces: Spaces,
    data: Any,
    env: Any,
    out: Place | None,
    agent: Any = None,
) -> Result:
    spec, steps = None if env is None else EnvSpec.parse(env), load_trajectories(data)
    settings = job.part(PrototypeSettings)
    if agent is None:
        if idle := settings.model_fields_set & TutoringSettings.model_fields.keys():
            raise ProtoxError(f"The setting {min(idle)} goes with --agent, which isn't given.")
        plan = plan_prototypes(steps, spec, settings, spaces, job)
        return Result(carry_out(command, plan, job, out))
    source = AgentSpec.parse(agent)
    tutor = open_tutor(source, spec, steps.states().parts, steps.actions)
    tutor = check_authorship(tutor, steps, source.name)
    plan = plan_prototypes(steps, spec, settings, spaces, job, tutor)
    asked = identity(tutor.agent, source)
    plan = replace(
        plan, made_from=fingerprint(model=plan.made_from, agent=asked), inputs=agent_files(source)
    )
    return Result(carry_out(command, plan, job, out))


def _check_settings(settings: ModelSettings, parts: Parts, actions: Actions) -> None:
    kind, outputs = "parts", len(actions)
    if isinstance(actions, Choices):
        kind, outputs = "values in its parts", actions.mask_size
    if not isinstance(actions, Choice) and outputs > settings.dimensions:
        raise ProtoxError(f"An action has {outputs} {kind}, so set dimensions to that or more.")
    for camera in parts.cameras:
        if settings.hidden_rows >= camera.height:
            raise ProtoxError(
                f"hidden_rows={settings.hidden_rows} hides all of {camera}. Set fewer."
            )


def plan_prototypes(
    data: Trajectories,
    env: EnvSpec | None,
    settings: PrototypeSettings,
    spaces: Spaces,
    job: Job,
    tutor: Tutor | None = None,
) -> Plan:
    """The plan's fingerprint leaves out the `tutor`, which `protox run` knows by its recording."""
    data = data.decoded()
    parts = data.states().parts
    _check_settings(settings, parts, data.actions)
    interface = None
    if env:
        interface = interface_for_frames(env, data.preprocessing, data.actions, data.source, parts)
    encoders, layers = _searches(data, settings, spaces, job)
    made_from = fingerprint(
        model=layers.made_from,
        playing=interface and (interface, settings.play_episodes),
        **settings.part(TutoringSettings).changed(),
    )
    if tutor:
        settings = settings.for_tutoring(quick_emulator=bool(env and is_atari(env.id)))
        encoders, layers = _searches(data, settings, spaces, job)
    searches = {"encoder": encoders, "protox": layers}
    work = _Training(data, split_for_learning(data), settings, searches, interface, tutor)
    return Plan(data.source, made_from, work, env.id if env else None)


def _searches(
    data: Trajectories, settings: PrototypeSettings, spaces: Spaces, job: Job
) -> tuple[SearchPlan, SearchPlan]:
    shown = Fingerprint({"data": data, "max_train_steps": settings.max_train_steps})
    first = {"quadruplet": settings.quadruplet_weight}
    encoders = SearchPlan(spaces[0], settings.part(EncoderSettings), shown, job, first)
    return encoders, SearchPlan(spaces[1], settings.part(LayerSettings), encoders.made_from, job)


def _embedder(workspace: Workspace) -> "Embedder":
    """One GPU of this machine is quicker than all of its CPUs."""
    from protox_ray.prototypes.encoder.embeddings import Embedder

    job = workspace.job
    if not is_remote(job) and local_device(job) == "cuda":
        return Embedder(Backend(job).embed, "cuda")
    return Embedder(workspace.backend.embed)


@dataclass(frozen=True)
class _Training:
    data: Trajectories
    splits: Splits
    settings: PrototypeSettings
    searches: dict[str, SearchPlan]
    interface: Interface | None
    tutor: Tutor | None

    def __call__(self, workspace: Workspace, stage: Stage) -> None:
        if not stage.is_done():
            embed = _embedder(workspace)
            trained, trials = self._train(workspace, embed)
            if self.tutor and self.tutor.obstacle:
                log.info("The agent can't be asked about altered states: %s.", self.tutor.obstacle)
            if self.tutor and self.settings.agent_steps:
                steps = self.settings.part(TutoringSettings)
                of = self.searches["protox"].made_from
                trained = tutoring_stage(workspace, trained, self.tutor, steps, embed, of)
            stage.commit(self._files(workspace, trained, trials, embed.device))
        ensure_report(stage.folder)

    def _train(self, workspace: Workspace, embed: "Embedder") -> tuple["Trained", Trials]:
        from protox_ray.prototypes.training import train_model

        trials: Trials = {}

        def search(target: str, train: Train, reports: int) -> tuple[dict[str, Any], bytes]:
            found = search_stage(workspace, self.searches[target], train, reports, _DOING[target])
            trials[target] = found.trials
            return found.config, found.checkpoint

        seed = workspace.job.seed
        return train_model(self.data, self.splits, self.settings, seed, search, embed), trials

    def _files(
        self, workspace: Workspace, trained: "Trained", trials: Trials, device: str
    ) -> dict[str, bytes]:
        from protox_ray.prototypes.explain.illustrations import assess

        model, interface, seed = trained.model, self.interface, workspace.job.seed
        agent = self.tutor.on_states if self.tutor else None
        with bar("Measuring and illustrating", 1), workspace.curves("prototypes") as writer:
            figures, illustrations = assess(trained, agent, device)
            writer.add_pictures(
                "prototypes", model.parts.cameras[0].shown(model.states.pictures[0])
            )
            writer.add_pictures("reconstructions", trained.reconstructions())
        if figures.maps is None:
            why = self.tutor.obstacle if self.tutor else "it wasn't given"
            figures = figures.replace(maps_unchecked=why)
        beside = {}
        if interface:
            players = Agent(model, interface, digest=None), self.tutor.agent if self.tutor else None
            with workspace.backend.pool() as workers:
                ours, theirs = measure_returns(*players, self.settings.play_episodes, seed, workers)
            figures = figures.replace(**ours.stored())
            beside = {"agent": theirs.stored()} if theirs else {}
        result = result_file(
            beside | {"prototypes": figures.measured(), "sweep": trials},
            inputs=[self.data, interface, self.tutor.agent if self.tutor else None],
            data=self.data.source,
            env=interface and interface.spec,
            seed=seed,
            prototypes=self.settings.replace(**trained.chosen),
        )
        return (
            model.files()
            | {PROTOTYPE_DATA: REPORT_FORMAT.dumps(illustrations, indent=None)}
            | {"split.json": self.splits.dumps(), "trials.csv": trials_table(trials)}
            | result
        )
