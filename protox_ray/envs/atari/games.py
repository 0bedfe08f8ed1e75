"""Atari games, preprocessed as their agents expect."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from protox_ray.envs.atari.ram import RamSteps
from protox_ray.envs.observations.parts import USUAL_STACK
from protox_ray.envs.observations.stacking import JoinedObservations
from protox_ray.envs.registry import check_registered
from protox_ray.envs.spec import EnvSpec, Preprocessing, Wrapper
from protox_ray.errors import ProtoxError, require
from protox_ray.imports import import_object

# The console ends every game after 108,000 frames, and an agent acts on each fourth.
HORIZON = 27_000

_ID = re.compile(
    r"(?:ale_py:)?(?P<namespace>ALE/)?(?P<game>\w+?)(?P<ram>-ram)?"
    r"(?P<pace>Deterministic|NoFrameskip)?(?P<version>-v\d+)"
)

# Wrappers that are written for the console's own screen, each with its argument that says how many
# frames it skips. They go by name, since many projects keep copies of them.
_SCREEN_WRAPPERS = {
    "AtariPreprocessing": "frame_skip",
    "AtariWrapper": "frame_skip",
    "MaxAndSkipEnv": "skip",
    "MaxAndSkipObservation": "skip",
    "WarpFrame": None,
    "GrayscaleObservation": None,
    "ResizeObservation": None,
    "FrameStackObservation": None,
}


def is_atari(env_id: str) -> bool:
    """Whether an id is a game's, in any of the forms that ale-py has ever registered."""
    parts = _ID.fullmatch(env_id)
    if parts is None:
        return False
    if parts["namespace"] or parts["pace"] == "NoFrameskip":
        return True
    registered = gymnasium.registry.get(env_id)  # a user's own task may be called Pong-v0
    theirs = registered and not str(registered.entry_point).startswith("ale_py")
    return not theirs and parts["game"] in _games()


def game_of(env_id: str) -> str | None:
    """`Pong` for `ALE/Pong-v5`, and for any other id of that game."""
    parts = _ID.fullmatch(env_id) if is_atari(env_id) else None
    return parts["game"] if parts else None


@cache
def _games() -> frozenset[str]:
    """The games that are installed, found without loading the emulator."""
    package = find_spec("ale_py")
    roms = Path(package.origin).parent.glob("roms/*.bin") if package and package.origin else ()
    return frozenset(rom.stem.title().replace("_", "") for rom in roms)


def console_args(env_id: str) -> dict[str, Any]:
    """The frame skip and sticky actions that a game's id stands for."""
    parts = _ID.fullmatch(env_id) if is_atari(env_id) else None
    if parts is None or parts["version"] == "-v5":
        return {"frameskip": 4} if env_id.startswith("ALE") or parts else {}
    steady = 3 if parts["game"] == "SpaceInvaders" else 4  # at 4, its lasers can't be seen
    skip = {"NoFrameskip": 1, "Deterministic": steady}.get(parts["pace"], (2, 5))
    return {"frameskip": skip, "repeat_action_probability": 0.25 * (parts["version"] == "-v0")}


def _resolve(env_id: str) -> tuple[str, dict[str, Any]]:
    """The id under which a game is registered today, and the arguments that make it this one."""
    require("ale_py", "atari", env_id)
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    parts = _ID.fullmatch(env_id)
    assert parts is not None
    game, version = parts["game"], parts["version"]
    args = {"obs_type": "ram"} if parts["ram"] else {}
    if parts["pace"] == "Deterministic":
        return game + version, args | console_args(env_id)
    if parts["pace"] is None and (parts["namespace"] or version == "-v5"):
        return f"ALE/{game}{version}", args
    return game + (parts["pace"] or "") + version, args


def make(spec: EnvSpec, *, watched: bool = True) -> gymnasium.Env:
    """A game, ready for the user's wrappers. Unless it is `watched`, it may show only its RAM."""
    name, args = _resolve(spec.id)
    check_registered(name)
    args |= {"render_mode": "rgb_array", "disable_env_checker": True}
    if is_preprocessed(spec) or any(map(_skips_frames, spec.wrappers)):
        args["frameskip"] = 1
    args |= spec.args
    if not is_preprocessed(spec):
        return gymnasium.make(name, **args)
    skip, preprocessing = args["frameskip"], spec.preprocessing
    if preprocessing.atari == "sb3":
        console = gymnasium.make(name, **args) if spec.wrappers else _Borrowed(name, args)
        return _as_sb3_does(console, preprocessing)
    if skip != 1:
        raise ProtoxError(
            f"We already show the agent every fourth frame of {spec.id}, and frameskip={skip} "
            "would skip more. Leave it out, or pass the agent's own preprocessing with --wrapper."
        )
    stack = USUAL_STACK if preprocessing.stack == 1 else preprocessing.stack
    if spec.wrappers:  # they may reach into the game, and expect to find Gymnasium's wrappers
        return FrameStackObservation(AtariPreprocessing(gymnasium.make(name, **args)), stack)
    console = _Borrowed(name, args | {"obs_type": "ram"})
    if not watched:
        return RamSteps(console)
    from protox_ray.envs.atari.frames import GreyFrames

    return GreyFrames(console, stack)


def is_preprocessed(spec: EnvSpec) -> bool:
    """Whether we skip, shrink and stack a game's frames. We don't where the user's wrappers do."""
    if not is_atari(spec.id):
        return False
    shows_screen = spec.args.get("obs_type", "ram" if "-ram" in spec.id else "rgb") != "ram"
    theirs = any(map(_screen_wrappers_behind, spec.wrappers))
    return shows_screen and not (theirs or spec.args.get("sound_obs"))


def is_plain_game(spec: EnvSpec) -> bool:
    """Whether a game's screen reaches the agent through our preprocessing and nothing else."""
    return not spec.wrappers and is_preprocessed(spec)


def _screen_wrappers_behind(wrapper: Wrapper) -> Sequence[str]:
    """Those that it is, or derives from."""
    kinds = getattr(import_object(wrapper.name), "__mro__", ())
    return [kind.__name__ for kind in kinds if kind.__name__ in _SCREEN_WRAPPERS]


def _skips_frames(wrapper: Wrapper) -> bool:
    keys = (_SCREEN_WRAPPERS[name] for name in _screen_wrappers_behind(wrapper))
    return any(key and wrapper.args.get(key) != 1 for key in keys)


def _as_sb3_does(console: gymnasium.Env, preprocessing: Preprocessing) -> gymnasium.Env:
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    env: gymnasium.Env = AtariWrapper(console, **preprocessing.atari_args | {"clip_reward": False})
    return WholeGames(JoinedObservations(env, preprocessing.stack, None))


def restore_score(wrapper: Any) -> None:
    """Undo what a wrapper does for training's sake: clipping rewards, or ending at a lost life."""
    if type(wrapper).__name__ == "ClipRewardEnv" and wrapper.has_wrapper_attr("ale"):
        wrapper.reward = float
    if isinstance(wrapper, AtariPreprocessing):
        wrapper.terminal_on_life_loss = False


class _Borrowed(gymnasium.Wrapper):
    """A console that is kept for the next game once it is closed.

    Making one takes as long as 300 steps do. A seeded reset loads the cartridge anew, so nothing
    of an earlier game is left in it.
    """

    _idle: dict[str, list[gymnasium.Env]] = defaultdict(list)

    def __init__(self, name: str, args: dict[str, Any]) -> None:
        self._kind = repr((name, args))
        idle = self._idle[self._kind]
        super().__init__(idle.pop() if idle else gymnasium.make(name, **args))
        self._returned = False

    def close(self) -> None:
        if not self._returned:
            self._returned = True
            self._idle[self._kind].append(self.env)


class WholeGames(gymnasium.Wrapper):
    """Makes one episode of all a game's lives, where SB3's wrapper makes one of each.

    The agent still sees what it saw at home: a cleared stack, after fire is pressed for it.
    """

    def reset(self, **kwargs: Any) -> Any:
        # Without this, SB3's wrapper takes a reset in mid-game for the start of the next life.
        self.set_wrapper_attr("was_real_done", True)
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated and not self.get_wrapper_attr("was_real_done"):
            observation, info = self.env.reset()
            terminated = False
        return observation, reward, terminated, truncated, info
