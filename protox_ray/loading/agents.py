"""Opening any policy by its name, set up to play in an environment."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from protox_ray.agents.functions import load_function, names_function
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.zoo import is_sb3_file
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.models import is_model, load_model, model_digest
from protox_ray.progress import log
from protox_ray.rollouts.loop import decide, new_games, observe
from protox_ray.storage import Location

_KINDS = (
    "a Stable-Baselines3 zip or folder, an RLlib checkpoint, an ONNX file, module:name, "
    "hf://owner/repo/file, or one of our own output folders"
)
_RLLIB_MARK = "class_and_ctor_args.pkl"
_TRIES = 12


def open_agent(agent: AgentSpec, env: EnvSpec, *, quiet: bool = False) -> Agent:
    """Load an agent and check that it fits the environment."""
    opened = _open(agent, env)
    if quiet:
        return opened
    if opened.statistics:
        log.info("Scaling observations by %s", opened.statistics)
    if opened.interface.capped:
        log.warning(
            "%s has no time limit, so its episodes are cut at %s steps. "
            "Set another with --env-arg max_episode_steps=N.",
            env.id,
            f"{opened.interface.horizon:,}",
        )
    return opened


def _open(agent: AgentSpec, env: EnvSpec) -> Agent:
    source = agent.source
    if not (callable(source) or isinstance(source, str)):
        raise ProtoxError(
            f"Can't use a {type(source).__name__} as an agent. Give the path of its saved file, "
            "or a function from an observation to an action."
        )
    if callable(source) or (names_function(source) and not Path(source).exists()):
        return _tried(load_function(agent, env))
    if source.startswith("hf://"):
        from protox_ray.agents.hub import download

        return _open(agent.replace(source=str(download(source))), env)
    place = Location.of(source)
    zipped = place.parent / f"{place.name}.zip" if "://" in source else f"{source}.zip"
    if not place.is_file() and Location.of(str(zipped)).is_file():  # as SB3 itself reads it
        return _open(agent.replace(source=str(zipped)), env)
    if not place.exists():
        raise ProtoxError(f"{source} doesn't exist. Give --agent {_KINDS}.")
    if is_model(place):
        agent.allow_only("one of our own models")
        return load_model(place).as_agent(env, str(place), model_digest(place))
    if place.is_local:
        # Not resolved: a file's companions lie beside the link, and not beside its target.
        return _from_path(Path(place.path if "://" in source else source).expanduser(), agent, env)
    if place.name.endswith(".zip"):
        raise ProtoxError(f"Give the folder that holds {source}, so that its statistics come too.")
    with place.reading_locally() as path:
        return _from_path(path, agent, env)


def _from_path(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    suffix = path.suffix.lower() if path.is_file() else ""
    if checkpoint := next((p for p in (path, path / "agent") if (p / _RLLIB_MARK).exists()), None):
        if not agent.trust:
            raise ProtoxError(
                f"{path} is an RLlib checkpoint, which is pickled code. "
                "If you trust it, pass --trust to let it run."
            )
        from protox_ray.agents.rllib import load_rllib

        agent.allow_only("an RLlib checkpoint")
        return load_rllib(checkpoint, env)
    if suffix == ".py":
        return _tried(load_function(agent.replace(source=str(path)), env))
    if suffix == ".onnx":
        from protox_ray.agents.onnx import load_onnx

        return _tried(load_onnx(path, agent, env))
    if suffix == ".zip" or is_sb3_file(path) or (path.is_dir() and any(path.glob("*.zip"))):
        from protox_ray.agents.sb3 import load_sb3

        return load_sb3(path, agent, env)
    weights = " Load bare weights in a function of your own, and name that." * bool(suffix)
    raise ProtoxError(f"{agent.source} isn't an agent that we know. Give {_KINDS}.{weights}")


def _tried(agent: Agent) -> Agent:
    """Only calling a function or a graph tells whether it fits, and whether it samples."""
    with new_games(agent.interface, [0]) as groups:
        games = next(groups)
        tries = (decide(agent.policy.start(1), *observe(games), games) for _ in range(_TRIES))
        actions = np.array([decision.actions for decision in tries])
    if np.allclose(actions, actions[0], atol=1e-5):
        return agent
    log.warning(
        "The agent gives different actions for one state, so it samples or remembers. An "
        "explanation can't follow either: have it give its best action for the state alone."
    )
    return replace(agent, samples=True)
