"""ONNX agents. What the graph's input and output don't settle is a setting, never a guess."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from gymnasium import Space, spaces

from protox_ray.agents.native import from_unit, native_batch
from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.digest import digest_files
from protox_ray.envs.actions import Actions, Choice, Quantities
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as, suggest

MAX_MODEL_BYTES = 2 * 2**30

_DTYPES = {
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}


def external_data(name: str) -> tuple[str, str]:
    """The names under which exporters keep a model's weights beside it."""
    return f"{name}.data", f"{name}_data"


@dataclass(frozen=True)
class Graph:
    """A model's files in memory, so that it can travel to workers."""

    content: bytes
    weights: dict[str, bytes]

    def open(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        for name, content in self.weights.items():
            options.add_external_initializers_from_files_in_memory(
                [name], [content], [len(content)]
            )
        return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])


@dataclass(frozen=True)
class Feed:
    """How a batch of observations becomes the graph's input.

    Attributes:
        axes: The order of an observation's axes in the input.
        batch: The rows that the graph takes at once: None for any number, 0 for no batch axis.
    """

    name: str
    dtype: type
    axes: tuple[int, ...]
    batch: int | None
    divisor: float


@dataclass(frozen=True)
class OnnxPolicy(Policy):
    """A graph whose output is the action."""

    model: Graph
    feed: Feed
    output: str
    observation_space: Space
    actions: Actions
    unit_actions: bool = False

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return self.model.open()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions = self._run(states)
        if isinstance(self.actions, Quantities) and self.unit_actions:
            actions = from_unit(self.actions, actions)
        return self.actions.checked(actions, len(states))

    def _run(self, states: np.ndarray) -> np.ndarray:
        feed = self.feed
        if isinstance(self.observation_space, spaces.Box):
            states = native_batch(self.observation_space, states)
        axes = (0, *(axis + 1 for axis in feed.axes))
        inputs: np.ndarray = states.transpose(axes).astype(feed.dtype)
        if feed.divisor != 1:
            inputs /= feed.dtype(feed.divisor)
        size = len(inputs) if feed.batch is None else max(1, feed.batch)
        padded = np.concatenate([inputs, inputs[-1:].repeat(-len(inputs) % size, axis=0)])
        outputs = [
            self._session.run([self.output], {feed.name: rows[0] if feed.batch == 0 else rows})[0]
            for rows in np.split(padded, len(padded) // size)
        ]
        return np.concatenate([np.reshape(rows, (size, -1)) for rows in outputs])[: len(inputs)]


class ScoringOnnxPolicy(ScoringPolicy, OnnxPolicy):
    """A graph whose output is a score for each discrete action."""

    actions: Choice

    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        scores = self._run(states)
        if np.isnan(scores).any():
            raise ProtoxError("The agent gave NaN as a score.")
        return scores


def load_onnx(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    agent.allow_only(
        "an ONNX model", "frame_stack", "atari", "pixel_range", "output", "action_scale"
    )
    interface = inspect_env(agent.preprocess(env))
    files = [path, *filter(Path.is_file, map(path.with_name, external_data(path.name)))]
    if sum(file.stat().st_size for file in files) > MAX_MODEL_BYTES:
        raise ProtoxError(f"{path} is past the limit of {MAX_MODEL_BYTES >> 30} GiB.")
    with failing_as(
        f"{path} isn't a whole ONNX model, with its weights inside or in {path.name}.data"
    ):
        model = Graph(path.read_bytes(), {file.name: file.read_bytes() for file in files[1:]})
        session = model.open()
    spaces_ = interface.observation_space, interface.actions
    feed, output = _feed(session, interface, agent, path), _output(session, agent, path)
    policy = OnnxPolicy(model, feed, output, *spaces_, _has_unit_actions(interface, agent, path))
    flat = spaces.flatten_space(spaces_[0]) if interface.features else spaces_[0]
    with failing_as(f"{path} doesn't fit {env.id}"):
        probe = policy._run(np.zeros((1, *(flat.shape or ())), flat.dtype))
    width, actions = probe.shape[1], interface.actions
    if isinstance(actions, Choice) and width == len(actions) and probe.dtype.kind == "f":
        policy = ScoringOnnxPolicy(model, feed, output, *spaces_)
    elif width != np.prod(actions.shape):
        raise ProtoxError(
            f"{path} doesn't fit {env.id}: its output {output!r} has {width} number(s), "
            f"and the environment has {actions}."
        )
    return Agent(policy, interface, digest_files(files))


def _feed(
    session: onnxruntime.InferenceSession, interface: Interface, agent: AgentSpec, path: Path
) -> Feed:
    inputs, space = session.get_inputs(), interface.observation_space
    if len(inputs) != 1 or inputs[0].type not in _DTYPES:
        raise ProtoxError(
            f"{path} takes {', '.join(f'{i.name} ({i.type})' for i in inputs)}. Export it with one "
            "numeric input, the observation. Recurrent agents aren't supported."
        )
    shape = space.shape if isinstance(space, spaces.Box) else (spaces.flatdim(space),)
    sizes = [size if isinstance(size, int) else None for size in inputs[0].shape]
    batch = 0 if len(sizes) == len(shape) else sizes.pop(0) if sizes else None
    orders = [tuple(range(len(shape))), *([(2, 0, 1), (1, 2, 0)] if len(shape) == 3 else [])]
    fitting = [
        axes
        for axes in orders
        if len(sizes) == len(shape)
        and all(sizes[i] in (None, shape[a]) for i, a in enumerate(axes))
    ]
    if len({tuple(shape[axis] for axis in axes) for axes in fitting}) != 1:
        raise ProtoxError(
            f"{path} doesn't fit {interface.spec.id}: its input is {inputs[0].shape}, and an "
            f"observation is {shape}. Only the batch axis may be left free."
        )
    dtype = _DTYPES[inputs[0].type]
    return Feed(inputs[0].name, dtype, fitting[0], batch, _divisor(dtype, interface, agent, path))


def _divisor(dtype: type, interface: Interface, agent: AgentSpec, path: Path) -> float:
    floats = np.issubdtype(dtype, np.floating)
    if not floats and np.issubdtype(interface.observation_space.dtype, np.floating):
        raise ProtoxError(f"{path} takes whole numbers, and {interface.spec.id} shows floats.")
    if not floats or interface.features or interface.observation_space.dtype != np.uint8:
        return 1
    if agent.pixel_range is None:
        raise ProtoxError(
            f"{path} takes pictures as floats, and doesn't say whether white is 1 or 255. "
            "Pass --agent-arg pixel_range=1 or pixel_range=255."
        )
    return 255 / agent.pixel_range


def _output(session: onnxruntime.InferenceSession, agent: AgentSpec, path: Path) -> str:
    names = [output.name for output in session.get_outputs()]
    if agent.output is not None and agent.output not in names:
        raise ProtoxError(f"{path} has no output {agent.output!r}. {suggest(agent.output, names)}")
    if agent.output is None and len(names) > 1:
        raise ProtoxError(
            f"{path} has the outputs {', '.join(names)}. "
            "Name the action, or its scores, with --agent-arg output=NAME."
        )
    return agent.output or names[0]


def _has_unit_actions(interface: Interface, agent: AgentSpec, path: Path) -> bool:
    if not isinstance(interface.actions, Quantities):
        return False
    low, high = interface.actions.bounds()
    if not np.isfinite([low, high]).all() or ((low == -1) & (high == 1)).all():
        return False
    if agent.action_scale is None:
        raise ProtoxError(
            f"{path} doesn't say whether its actions are in the environment's units, or lie in "
            "-1..1 as a SAC or TD3 actor's do. "
            "Pass --agent-arg action_scale=environment or action_scale=unit."
        )
    return agent.action_scale == "unit"
