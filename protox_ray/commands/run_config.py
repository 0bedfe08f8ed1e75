"""The config of `protox run`."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.commands.prototypes import PrototypeSettings
from protox_ray.data.spec import DataSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.recording import RecordSettings
from protox_ray.runs.workspace import Job, Place
from protox_ray.settings import merge, read_yaml
from protox_ray.trees.settings import TreeSettings

# What runs when a config names nothing to explain. It is sized for five minutes on two cores.
DEMO = {
    "env": "Acrobot-v1",
    "train": {"steps": 60_000, "checkpoints": 3},
    "record": {"steps": 5000},
    "tree": {"max_depth": 3},
    "prototypes": {"encoder_steps": 300, "projections": 2, "play_episodes": 4},
}
# What can be explained, each with the key that a bare value stands for.
_SUBJECTS = {"env": "id", "agent": "source", "data": "source"}
_PATHS = (
    *(("agent",), ("agent", "source"), ("agent", "vecnormalize")),
    *(("data",), ("data", "source")),
    *(("prototypes", "encoder_space"), ("prototypes", "protox_space")),
)


class RunConfig(Job):
    """The whole pipeline.

    Attributes:
        agent: Unset, one is trained.
        data: Demonstrations to explain in place of an agent.
        tree: False skips the tree.
        prototypes: False skips the prototypes.
    """

    format_version: int = Field(1, ge=1, le=1)
    env: EnvSpec | None = None
    agent: AgentSpec | None = None
    data: DataSpec | None = None
    train: TrainSettings = TrainSettings()
    record: RecordSettings = RecordSettings()
    tree: TreeSettings | None = TreeSettings()
    prototypes: PrototypeSettings | None = PrototypeSettings()

    @field_validator("tree", "prototypes", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        """An empty section, which YAML reads as null, asks for the defaults."""
        return None if value is False else {} if value is True or value is None else value

    @field_validator("train", "record", mode="before")
    @classmethod
    def _empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.agent and (self.data or not self.env):
            raise ValueError("An agent needs its env, and can't be given together with data")
        if self.agent and "train" in self.model_fields_set:
            raise ValueError("Give an agent or train one, but not both")
        if self.data and (idle := {"train", "record"} & self.model_fields_set):
            raise ValueError(f"The section {min(idle)!r} doesn't apply when data is given")
        return self

    def sections(self) -> dict[str, Any]:
        """The settings that decide the results, apart from the agent's and the data's."""
        names = ("env", "train", "record", "tree", "prototypes", "seed")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def load(cls, path: Place | None, changes: dict[str, Any]) -> Self:
        """A file's values with `changes` laid over them."""
        values = _anchored(read_yaml(Path(path)), Path(path).parent) if path else {}
        blank = [key for key in _SUBJECTS if key in values and values[key] is None]
        values = merge(_spelt_out(values), _spelt_out(changes))
        if not values.keys() & {"agent", "data"} and "id" not in (values.get("env") or {}):
            if blank:
                raise ProtoxError(
                    f"{path} leaves {blank[0]!r} blank, so it names nothing to explain. "
                    "Fill it in, or remove that line to run the demo."
                )
            values = merge(_spelt_out(DEMO), values)
        return cls.parse(values, str(path or ""))


def _spelt_out(values: dict[str, Any]) -> dict[str, Any]:
    """`env: X` as `env: {id: X}`, and the like, so that other keys can be merged in."""
    return {
        key: {_SUBJECTS[key]: value} if key in _SUBJECTS and not isinstance(value, dict) else value
        for key, value in values.items()
        if key not in _SUBJECTS or value is not None
    }


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A relative path in a config file starts from that file's folder, where it exists there."""
    for *sections, key in _PATHS:
        section = values.get(sections[0]) if sections else values
        value = section.get(key) if isinstance(section, dict) else None
        if isinstance(section, dict) and isinstance(value, str) and (folder / value).exists():
            section[key] = str(folder / value)
    return values
