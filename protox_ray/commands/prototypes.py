"""`protox prototypes`: ProtoX from demonstrations alone."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from protox_ray.agents.policy import Agent
from protox_ray.commands.evaluate import play
from protox_ray.commands.report import ensure_report
from protox_ray.data.matching import interface_for_frames
from protox_ray.data.splits import Splits, split_for_learning
from protox_ray.data.trajectories import Trajectories
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import Interface
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.intervals import summarise_returns
from protox_ray.loading.public import load_trajectories
from protox_ray.progress import bar
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.searches import SearchPlan, read_space, trials_table
from protox_ray.runs.stage import Stage, fingerprint
from protox_ray.runs.workspace import Job, Place, Workspace, claim, default_place
from protox_ray.seeds import Split, episode_seeds
from protox_ray.storage import Location


class PrototypeSettings(EncoderSettings, LayerSettings):
    """All of ProtoX's settings. One that is set here is left out of the searches.

    Attributes:
        encoder_space: The encoder's search space. Unset, `tune_configs/encoder.yaml`.
        protox_space: The layers' search space. Unset, `tune_configs/protox.yaml`.
        max_train_steps: Training keeps this many steps in memory, and learns from no more.
        play_episodes: How many test episodes the model plays, given an environment.
    """

    encoder_space: str | None = None
    protox_space: str | None = None
    max_train_steps: int = Field(100_000, ge=100)
    play_episodes: int = Field(20, ge=1)

    def spaces(self) -> tuple[SearchSpace, SearchSpace]:
        fixed = self.model_fields_set
        return (
            read_space("encoder", self.encoder_space, EncoderSettings, fixed),
            read_space("protox", self.protox_space, LayerSettings, fixed),
        )


class PrototypeJob(PrototypeSettings, Job):
    pass


@dataclass(frozen=True)
class Plan:
    """Demonstrations that prototypes can be learnt from, and how."""

    data: Trajectories
    splits: Splits
    settings: PrototypeSettings
    spaces: tuple[SearchSpace, SearchSpace]
    interface: Interface | None

    @classmethod
    def of(
        cls,
        data: Trajectories,
        settings: PrototypeSettings,
        spaces: tuple[SearchSpace, SearchSpace],
        env: EnvSpec | None,
    ) -> Self:
        data.pictures()
        if not isinstance(data.actions, Choice):
            raise ProtoxError(
                f"{data.source} has {data.actions}. Prototypes need one discrete choice a step."
            )
        interface = None
        if env:
            interface = interface_for_frames(env, data.preprocessing, data.actions, data.source)
        return cls(
            data, split_for_learning(data), settings.part(PrototypeSettings), spaces, interface
        )


def fit_prototypes(
    data: Any, *, env: Any = None, out: Place | None = None, **settings: Any
) -> Result:
    """Train ProtoX on demonstrations. With `env`, the model also plays."""
    job = PrototypeJob.parse(settings)
    return run_prototypes("prototypes", job, job.spaces(), data, env, out)


def run_prototypes(
    command: str,
    job: PrototypeJob,
    spaces: tuple[SearchSpace, SearchSpace],
    data: Any,
    env: Any,
    out: Place | None,
) -> Result:
    spec = None if env is None else EnvSpec.parse(env)
    plan = Plan.of(load_trajectories(data), job, spaces, spec)
    root = Location.of(out) if out else default_place(command, plan.data.source, plan.data.digest())
    with claim(root, command, job, spec.id if spec else None) as workspace:
        prototype_stage(workspace, root, plan)
    return Result(root)


def prototype_stage(workspace: Workspace, folder: Location, plan: Plan) -> None:
    settings, interface, seed = plan.settings, plan.interface, workspace.job.seed
    inputs = fingerprint(plan.data.digest(), settings.max_train_steps)
    encoders = SearchPlan(plan.spaces[0], settings.part(EncoderSettings), inputs)
    layers = SearchPlan(plan.spaces[1], settings.part(LayerSettings), encoders.name(workspace))
    playing = interface and (interface.spec, interface.digest, settings.play_episodes)
    stage = Stage(folder, fingerprint(layers.name(workspace), playing))
    if not stage.is_done():
        from protox_ray.commands.prototype_outputs import outputs_of
        from protox_ray.commands.prototype_training import train_model

        trained = train_model(
            workspace, plan.data, plan.splits, encoders, layers, settings.max_train_steps
        )
        with bar("Measuring and illustrating", 1), workspace.curves("prototypes") as writer:
            figures, files = outputs_of(trained, writer)
        if interface:
            seeds = episode_seeds(seed, Split.TEST, settings.play_episodes)
            player = Agent(trained.model, interface, digest=None)
            figures |= summarise_returns(
                play(player, seeds, workspace.backend, "Playing the model")
            )
        files |= {"split.json": plan.splits.dumps(), "trials.csv": trials_table(trained.trials)}
        used = settings.replace(**trained.chosen)
        result = {"prototypes": figures, "sweep": trained.trials}
        env = interface and interface.spec
        stage.commit(
            files | result_file(result, data=plan.data.source, env=env, seed=seed, prototypes=used)
        )
    ensure_report(folder)
