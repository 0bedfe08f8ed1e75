"""Opening any policy by its name, set up to play in an environment."""

import zipfile
from functools import partial
from pathlib import Path

from protox_ray.agents.functions import load_function, names_function
from protox_ray.agents.policy import Agent
from protox_ray.agents.sb3.loading import is_sb3_model, load_sb3, load_sb3_model
from protox_ray.agents.sb3.zoo import is_sb3_file
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.loading.determinism import check_determinism
from protox_ray.loading.models import is_model, load_model, model_digest
from protox_ray.loading.seats import with_others
from protox_ray.progress import log
from protox_ray.storage import Location
from protox_ray.workers import Map

_KINDS = (
    "a Stable-Baselines3 zip or folder, an RLlib checkpoint, an ONNX or TorchScript file, "
    "module:name, hf://owner/repo/file, or one of our own output folders"
)
RLLIB_MARK = "class_and_ctor_args.pkl"


def open_agent(agent: AgentSpec, env: EnvSpec, timed: Map = map, *, quiet: bool = False) -> Agent:
    """Load an agent and check that it fits the environment. Its first tries go through `timed`."""
    opened = _open_alone(agent, env, timed=timed)
    if opened.interface.seating:
        opened = with_others(opened, agent, partial(_open_alone, trust=agent.trust, timed=timed))
    if opened.statistics and not quiet:
        log.info("Scaling observations by %s", opened.statistics)
    return opened


def _open_alone(agent: AgentSpec, env: EnvSpec, trust: bool = False, timed: Map = map) -> Agent:
    return check_determinism(_open(agent.replace(trust=True) if trust else agent, env), timed)


def _open(agent: AgentSpec, env: EnvSpec) -> Agent:
    source = agent.source
    if hasattr(source, "_as_agent"):  # what `load_policy` or `load_tree` gave
        agent.allow_only("loaded already")
        return source._as_agent(env)
    if is_sb3_model(source):
        return load_sb3_model(source, agent, env)
    if not (callable(source) or isinstance(source, str)):
        raise ProtoxError(
            f"Can't use a {type(source).__name__} as an agent. Give the path of its saved file, "
            "a Stable-Baselines3 model, or a function from an observation to an action."
        )
    if callable(source) or (names_function(source) and not Path(source).exists()):
        return load_function(agent, env)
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
        model = load_model(place).trusted(str(place)) if agent.trust else load_model(place)
        return model.as_agent(env, str(place), model_digest(place))
    if place.is_local:
        # Not resolved: a file's companions lie beside the link, and not beside its target.
        return _from_path(Path(place.path if "://" in source else source).expanduser(), agent, env)
    if place.name.endswith(".zip"):
        raise ProtoxError(f"Give the folder that holds {source}, so that its statistics come too.")
    with place.reading_locally() as path:
        return _from_path(path, agent, env)


def _from_path(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    suffix = path.suffix.lower() if path.is_file() else ""
    with failing_as(f"Can't read {path}"):
        checkpoint = next((p for p in (path, path / "agent") if (p / RLLIB_MARK).exists()), None)
    if checkpoint:
        _need_trust(agent, f"{path} is an RLlib checkpoint, which is pickled code")
        from protox_ray.agents.rllib.checkpoint import load_rllib

        agent.allow_only("an RLlib checkpoint", "policy")
        return load_rllib(checkpoint, env, agent.policy)
    if suffix == ".py":
        return load_function(agent.replace(source=str(path)), env)
    if suffix == ".onnx":
        from protox_ray.agents.networks.onnx import load_onnx

        return load_onnx(path, agent, env)
    if path.is_file() and suffix != ".zip" and is_torchscript(path):
        _need_trust(agent, f"{path} is TorchScript, which is code and can do anything")
        from protox_ray.agents.networks.torchscript import load_torchscript

        return load_torchscript(path, agent, env)
    if suffix == ".zip" or is_sb3_file(path) or (path.is_dir() and any(path.glob("*.zip"))):
        return load_sb3(path, agent, env)
    weights = " Load bare weights in a function of your own, and name that." * bool(suffix)
    raise ProtoxError(f"{agent.source} isn't an agent that we know. Give {_KINDS}.{weights}")


def is_torchscript(path: Path) -> bool:
    """`torch.save` writes an archive too, but only a script's has constants."""
    with failing_as(f"{path} is damaged, or was cut short"), path.open("rb") as file:
        if file.read(2) != b"PK":
            return False
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _need_trust(agent: AgentSpec, what: str) -> None:
    if not agent.trust:
        raise ProtoxError(f"{what}. If you trust it, pass --trust to let it run.")
