"""The files that the SB3 zoo, and people who work like it, keep beside an agent."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protox_ray.agents.normalization import holds_vecnormalize
from protox_ray.envs.atari.games import console_args, is_atari
from protox_ray.envs.spec import EnvSpec, Preprocessing, Wrapper
from protox_ray.errors import ProtoxError
from protox_ray.settings import read_yaml

_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
_STACK_WRAPPER = re.compile(r"stable_baselines3\.[\w.]+\.VecFrameStack")
# These record or reshape rewards, so they change nothing that a trained agent sees or does.
_HARMLESS = {"Monitor", "RecordEpisodeStatistics", "ClipRewardEnv", "NormalizeReward", "VecMonitor"}


def is_sb3_file(path: Path) -> bool:
    """Whether `path` is an archive with a policy in it, whatever its name."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "policy.pth" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def is_statistics(name: str) -> bool:
    return name.endswith(".pkl") and "norm" in name.lower() and not name.startswith("._")


def is_named_after(statistics: Path, agent: Path) -> bool:
    """Whether a file lies in a subfolder for the agent, or has its name plus `vecnormalize`."""
    if statistics.parent != agent.parent:
        return not re.match(r"rl_model_\d+", agent.stem)
    rest = re.sub(r"[._-]?vec_?normalize[._-]?", "_", statistics.stem, flags=re.IGNORECASE)
    return rest.strip("_") == agent.stem


def find_zip(folder: Path) -> Path:
    """The agent in a folder: the only one, or the one that the zoo names after its settings."""
    zips = _agents_in(folder) or sorted(folder.glob("[!.]*.zip"))
    finals = [path for path in zips if (folder / path.stem).is_dir()] or zips
    if len(finals) != 1:
        names = ", ".join(path.name for path in finals)
        raise ProtoxError(f"{folder} holds several agents ({names}). Name one of them.")
    return finals[0]


def _agents_in(folder: Path) -> list[Path]:
    return sorted(filter(is_sb3_file, folder.glob("*.zip")))


@dataclass(frozen=True)
class Companions:
    """What lies beside an agent's zip, or in the zoo's subfolder of settings.

    Attributes:
        home: The id of the environment that it was trained on, as far as the files tell.
    """

    agent: Path
    config_path: Path | None
    config: dict[str, Any]
    env_args: dict[str, Any]
    home: str = ""

    @classmethod
    def beside(cls, agent: Path) -> "Companions":
        subfolders = [path.parent for path in sorted(agent.parent.glob("*/config.yml"))]
        # The zoo's best_model.zip and checkpoints share the final agent's subfolder.
        shared = subfolders if re.match(r"best_model|rl_model_\d+", agent.stem) else []
        for folder in (agent.with_suffix(""), *shared[:1], agent.parent):
            if (folder / "config.yml").is_file():
                config = read_yaml(folder / "config.yml")
                flags = read_yaml(folder / "args.yml") if (folder / "args.yml").is_file() else {}
                env_args = (config.get("env_kwargs") or {}) | (flags.get("env_kwargs") or {})
                home = str(flags.get("env") or folder.name)
                return cls(agent, folder / "config.yml", config, env_args, home)
        return cls(agent, None, {}, {})

    @property
    def normalizes(self) -> bool | None:
        """Whether the config says that observations were scaled. None if there is none to say."""
        normalize = self.config.get("normalize")
        if not normalize and "policy" not in self.config:
            return None
        return bool(normalize) and not re.search(r"norm_obs\W+False", str(normalize))

    def statistics_files(self) -> list[Path]:
        """The `VecNormalize` files that lie near enough to be this agent's."""
        folders = {self.agent.with_suffix(""), self.agent.parent}
        folders |= {self.config_path.parent} if self.config_path else set()
        files = (path for folder in folders for path in folder.glob("*") if path.is_file())
        return sorted(
            path for path in files if is_statistics(path.name) or holds_vecnormalize(path)
        )

    def rivals(self) -> list[Path]:
        """The other agents that lie beside this one."""
        return [path for path in _agents_in(self.agent.parent) if path != self.agent]

    def configure(self, spec: EnvSpec) -> EnvSpec:
        """`spec` with the config's arguments, frame stack and Atari preprocessing.

        A file never chooses code to run, so any other wrapper must be named by the user.
        """
        preprocessing = {"stack": self.config.get("frame_stack", 1)}
        env_args, wrappers = self.env_args, list(spec.wrappers)
        given = [_class_name(wrapper.name) for wrapper in wrappers]
        for name, args in self._wrappers():
            if name == _ATARI_WRAPPER and is_atari(spec.id):
                preprocessing |= {"atari": "sb3", "atari_args": args}
                env_args = console_args(self.home) | env_args
            elif _STACK_WRAPPER.fullmatch(name) and "n_stack" in args:  # the zip tells the axis
                preprocessing["stack"] = args["n_stack"]
            elif _class_name(name) in given:
                index = given.index(_class_name(name))
                named = wrappers[index]
                wrappers[index] = Wrapper(name=named.name, args=args | named.args)
            elif _class_name(name) not in _HARMLESS:
                raise ProtoxError(
                    f"{self.config_path} says that the agent was trained inside the wrapper "
                    f"{name}, which we don't apply by ourselves. Pass it with --wrapper."
                )
        return spec.replace(
            args=env_args | spec.args,
            wrappers=wrappers,
            preprocessing=Preprocessing.parse(preprocessing, str(self.config_path)),
        )

    def _wrappers(self) -> list[tuple[str, dict[str, Any]]]:
        wrappers = []
        for key in ("env_wrapper", "vec_env_wrapper"):
            entries = self.config.get(key) or []
            for entry in entries if isinstance(entries, list) else [entries]:
                named = entry if isinstance(entry, dict) else {entry: None}
                wrappers += [(str(name), args or {}) for name, args in named.items()]
        return wrappers


def _class_name(reference: str) -> str:
    return re.split("[.:]", reference)[-1]
