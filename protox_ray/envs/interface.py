"""What an environment shows and accepts, found by making it once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.digest import digest_code
from protox_ray.envs.actions import Actions, Choice, actions_of
from protox_ray.envs.atari import games as atari
from protox_ray.envs.closing import closing
from protox_ray.envs.findings import Findings
from protox_ray.envs.layers import added_wrappers, layers
from protox_ray.envs.live import Live
from protox_ray.envs.make import make_native, time_limit, vector_layers
from protox_ray.envs.observations.names import meanings, named_by_key
from protox_ray.envs.observations.nearest import inputs_in
from protox_ray.envs.observations.spaces import Feature, numbers_of, pictures_in, renamed
from protox_ray.envs.observations.view_functions import Layout
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.envs.tasks import highway, mario
from protox_ray.envs.tasks.standard import Task, task_of
from protox_ray.envs.teams.libraries import Game
from protox_ray.envs.teams.seating import Seating, chosen_seats
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.envs.vector.libraries import EnvPool
from protox_ray.envs.wrapper_checks import check_wrappers
from protox_ray.errors import failing_as
from protox_ray.progress import log
from protox_ray.seeds import DataSplit, episode_seeds

# Where we cut an episode that nothing else ends. Under a limit on steps each episode has its most
# set aside before it starts, so there the cut comes sooner.
STEP_CAP, BUDGETED_STEP_CAP = 100_000, 10_000


@dataclass(frozen=True)
class View:
    """What it takes to play with the view that a spec's preprocessing names.

    Attributes:
        original: The environment without the view.
        layout: Of what the view gives, if it is a user's function.
    """

    original: "Interface"
    layout: Layout | None


@dataclass(frozen=True)
class Interface:
    """An environment's spaces, names and limits.

    Attributes:
        observation_space: As the agent knows it; we play with it flattened.
        features: None when the agent sees pixels.
        numbers: The features that it then sees beside them.
        has_frames: Whether there are pictures, observed or rendered.
        horizon: The most steps that an episode can take.
        capped: Whether that limit is ours, because the environment has none.
        solved: The mean return at which the task counts as solved, where known.
        reward_threshold: That of its registration, unless arguments or wrappers change the task.
        task: Set only when this is a standard task with nothing changed.
        digest: Changes when the file that defines the environment or one of its wrappers does.
        findings: What playing has shown. Copies of this record share them.
        copies: How many a vector environment has, if we can play them at once, and otherwise 1.
        seeds_whole_batch: Whether those take one seed between them.
        plays_every_copy: Copies may share a generator, so an episode is only sure to be the same
            each time if its policy plays the others too. A search does without that.
        tensor_device: Where its observations are, if they are torch tensors.
        is_normalised: Whether it is inside a `VecNormalize` that scales its observations.
        seating: Set where it is a game. Its spaces are then those of the agent's seats.
        view: Set where the observations and features are those of a tree's view.
    """

    spec: EnvSpec
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    features: tuple[Feature, ...] | None
    actions: Actions
    has_frames: bool
    horizon: int
    capped: bool
    solved: float | None
    task: Task | None
    digest: str
    reward_threshold: float | None = None
    findings: Findings = field(default_factory=Findings, compare=False)
    copies: int = 1
    seeds_whole_batch: bool = False
    plays_every_copy: bool = False
    tensor_device: str | None = None
    is_normalised: bool = False
    seating: Seating | None = None
    view: View | None = None
    numbers: tuple[Feature, ...] = ()

    @property
    def original(self) -> "Interface":
        """The environment as an agent sees it."""
        return self if self.view is None else self.view.original

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """Its features, less those that a tree works out from a list of objects."""
        return inputs_in(self.features or ())

    @property
    def is_team(self) -> bool:
        """Whether the steps of an episode may be those of several seats."""
        return self.seating is not None and (len(self.seating.seats) > 1 or self.seating.is_open)

    @property
    def has_dynamics(self) -> bool:
        """Whether it is exactly a stock task whose dynamics we have compiled, seen as it is."""
        return self.task is not None and self.task.closed_form and self.view is None

    @property
    def follows_seed(self) -> bool:
        """Whether two policies can meet the same episode. It is known once one has been played."""
        return self.findings.follows_seed

    @property
    def cautions(self) -> tuple[str, ...]:
        """Sentences on what limits the meaning of its figures. Playing may add to them."""
        return tuple(self.findings.cautions)

    def note_cut(self) -> None:
        """An episode ran to the horizon. Where that is our own limit, it takes a caution."""
        if self.capped:
            self.findings.caution(
                f"Some episodes hadn't ended after {self.horizon:,} steps, and we cut them there. "
                "Their returns are of that part only, and they count as no success. To set a "
                "limit, give --env-arg max_episode_steps=N."
            )

    def episode_seeds(self, seed: int, split: DataSplit, count: int, start: int = 0) -> list[int]:
        """Those of a split, which in a vector environment fill one batch after another."""
        return episode_seeds(seed, split, count, start, copies=self.copies)

    def under(self, step_limit: int | None) -> "Interface":
        """As it is played where there are only so many steps to spend."""
        return replace(self, horizon=BUDGETED_STEP_CAP) if step_limit and self.capped else self

    def cut_at(self, steps: int) -> "Interface":
        """With shorter episodes. Its caller deals with those cuts, so they take no caution."""
        return replace(self, horizon=steps, capped=False) if steps < self.horizon else self

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's lowest and highest possible value."""
        flat = spaces.flatten_space(self.observation_space)
        assert isinstance(flat, spaces.Box)
        return flat.low, flat.high


def inspect_env(spec: EnvSpec) -> Interface:
    """Describe an environment, or refuse it by name."""
    with closing(make_native(spec, render=True)) as env:
        pictures = bool(pictures_in(env.observation_space))
        sees_pixels = pictures or spec.preprocessing.frames
        limit = time_limit(env) or (atari.HORIZON if atari.is_atari(spec.id) else None)
        unchanged = not (spec.args or spec.wrappers)
        task = task_of(spec.id) if unchanged else None
        pays_as_registered = not (spec.args.keys() - {"render_mode", "num_envs"} or spec.wrappers)
        threshold = _registered_threshold(env) if pays_as_registered else None
        findings = Findings()
        interface = Interface(
            spec=spec,
            observation_space=env.observation_space,
            action_space=env.action_space,
            features=None if sees_pixels else _named_features(spec, env, findings),
            actions=_named_actions(spec, env),
            has_frames=pictures or env.render_mode == "rgb_array",
            horizon=limit or STEP_CAP,
            capped=limit is None,
            solved=task.solved if task else threshold,
            task=task if spec.preprocessing == Preprocessing() else None,
            digest=_source_digest(spec, env),
            reward_threshold=threshold,
            findings=findings,
            numbers=_named_features(spec, env, findings) if pictures else (),
        )
        check_wrappers(spec, env)
        if isinstance(env, Game):
            return _as_game(interface, env)
        return _as_vector(interface, env) if isinstance(env.unwrapped, VectorAdapter) else interface


def _registered_threshold(env: gymnasium.Env) -> float | None:
    holder = env.unwrapped.vector if isinstance(env.unwrapped, VectorAdapter) else env
    return getattr(getattr(holder, "spec", None), "reward_threshold", None)


def _as_game(interface: Interface, game: Game) -> Interface:
    """An episode has a step for each turn of the agent's seats."""
    seats = chosen_seats(game, interface.spec.seats, interface.spec.id)
    limit = game.limit * len(seats) if game.limit and game.declares_seats else None
    seating = Seating(seats, game.keys, is_open=not game.declares_seats)
    return replace(interface, seating=seating, horizon=limit or STEP_CAP, capped=limit is None)


def _as_vector(interface: Interface, env: gymnasium.Env) -> Interface:
    """A wrapper of single environments, or a prototype model's frames, leave one copy to play."""
    vector = env.unwrapped
    assert isinstance(vector, VectorAdapter)
    if not isinstance(vector, EnvPool):
        with failing_as(f"Can't reset {interface.spec.id}"):
            vector.restart(0)
    normaliser = getattr(vector, "normaliser", None)
    return replace(
        interface,
        copies=vector.copies if env is vector and not interface.spec.preprocessing.frames else 1,
        seeds_whole_batch=not isinstance(vector, EnvPool),
        plays_every_copy=not isinstance(vector, EnvPool),
        tensor_device=vector.device and str(vector.device),
        is_normalised=bool(normaliser and normaliser.norm_obs),
    )


def _source_digest(spec: EnvSpec, env: gymnasium.Env) -> str:
    """Our own wrappers don't count: a new release doesn't outdate finished results."""
    names = [spec.id.rpartition(":")[0], *(type(layer).__module__ for layer in layers(env))]
    names += [type(layer).__module__ for layer in vector_layers(env)]
    if isinstance(spec.id, Live):
        names.append(getattr(spec.id.source, "func", spec.id.source).__module__ or "")
    named = [spec.id.rpartition(":")[0], *(w.name.rpartition(":")[0] for w in spec.wrappers)]
    return digest_code(names, named, [spec.args, *(wrapper.args for wrapper in spec.wrappers)])


def _named_features(spec: EnvSpec, env: gymnasium.Env, findings: Findings) -> tuple[Feature, ...]:
    if not (features := numbers_of(env.observation_space)):
        return ()
    stack = spec.preprocessing.stack
    if isinstance(spec.feature_names, dict):
        return named_by_key(features, spec.feature_names)
    task = _task_for_names(spec, env)
    known = task.names_for(len(features) // stack) if task else highway.feature_names(env)
    names = spec.feature_names or known
    if names and stack > 1 and len(names) * stack == len(features):
        lags = [f"[t-{lag}]" if lag else "" for lag in reversed(range(stack))]
        names = tuple(name + lag for lag in lags for name in names)
    named = renamed(features, names)
    space = env.observation_space
    if spec.feature_names and not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        order = (
            f"The feature names go in order: {meanings(features, named):.2000}. If that isn't what "
            "you meant, give them by key, or by rows and columns."
        )
        # Gymnasium sorts a Dict's keys, so its order is seldom the one that the user wrote.
        (findings.caution if isinstance(space, spaces.Dict) else log.info)(order)
    return named


def _task_for_names(spec: EnvSpec, env: gymnasium.Env) -> Task | None:
    """The standard task whose names apply. A wrapper may reorder or replace what they name."""
    if not isinstance(spec.id, Live):
        return None if spec.wrappers else task_of(spec.id)
    made = env.unwrapped.spec
    return task_of(made.id) if made and not added_wrappers(env) else None


def _named_actions(spec: EnvSpec, env: gymnasium.Env) -> Actions:
    actions = actions_of(env.action_space)
    known: Sequence[str] | None = highway.action_names(env)
    console = atari.is_atari(spec.id) or mario.is_mario(spec.id)
    if not spec.wrappers and console and isinstance(actions, Choice):
        known = env.get_wrapper_attr("get_action_meanings")()
    elif (task := _task_for_names(spec, env)) and len(task.actions) == len(actions):
        known = task.actions
    return actions.renamed(spec.action_names or known)
