"""An agent as the user names it."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.observations.parts import USUAL_STACK
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings, plain

# Torch numbers the outputs that it wasn't given names for, and `output=56` is read as a number.
Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class AgentSpec(Settings):
    """Where an agent is, and what can't be read from its files.

    Attributes:
        source: A file, a folder, `module:name` or `hf://owner/repo/file`; in Python, also
            a callable, an SB3 model, or what `load_policy` gave.
        trust: Let the agent's files run the pickled code in them.
        vecnormalize: SB3's statistics file, or false for none. Found beside the agent if unset.
        frame_stack: How many observations `VecFrameStack` joined. Unset, as a zoo config says.
        allow_mismatch: SB3: play it though its zip shows that it had a wrapper that is missing.
        policy: RLlib: which of a checkpoint's policies plays. Unset, each seat's own.
        atari: Networks and callables: whose Atari wrappers the agent knows. Unset, Gymnasium's.
        batched: A callable takes a batch of observations, not one.
        pixel_range: A network, ONNX or TorchScript, that takes bytes as floats: the value of white.
        inputs: A network: what each input is, in order, where names and shapes don't tell.
        masked: A network that gives scores: rule out what the environment's mask forbids, though
            it has no input for that.
        output: A network: the name of the output to use.
        action_scale: A network: whether continuous actions are in the environment's units, lie in
            −1..1 and are stretched to its bounds, or need a clip or a tanh before that.
    """

    source: Any
    trust: bool = False
    vecnormalize: str | Literal[False] | None = None
    frame_stack: int | None = Field(None, ge=1, le=64)
    allow_mismatch: bool = False
    policy: Name | None = None
    atari: Literal["gymnasium", "sb3"] | None = None
    batched: bool = False
    pixel_range: Literal[1, 255] | None = None
    inputs: tuple[Name, ...] | None = None
    masked: bool = False
    output: Name | None = None
    action_scale: Literal["environment", "unit", "clip", "tanh"] | None = None

    @property
    def name(self) -> str:
        """The same in every run, which an object's default repr, with its address, isn't."""
        anonymous = type(self.source).__repr__ is object.__repr__
        return str(plain(type(self.source) if anonymous else self.source))

    def allow_only(self, kind: str, *names: str) -> None:
        """Refuse a setting that this kind of agent has no use for, so that none is ignored."""
        for name in self.model_dump(exclude_defaults=True, exclude={"source", "trust", *names}):
            raise ProtoxError(f"The setting {name} doesn't apply to {self.name}, which is {kind}.")

    def preprocess(self, env: EnvSpec) -> EnvSpec:
        """`env` with the wrappers and stacking that these settings ask for."""
        if self.atari and not is_atari(env.id):
            raise ProtoxError(f"The setting atari doesn't apply to {env.id}.")
        changes: dict[str, Any] = (
            {"atari": "sb3", "stack": USUAL_STACK} if self.atari == "sb3" else {}
        )
        changes |= {"stack": self.frame_stack} if self.frame_stack else {}
        return env.replace(preprocessing=env.preprocessing.replace(**changes))

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"source": value}
