"""ONNX files as agents."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from protox_ray.agents.networks.network import SETTINGS, Arrays, Network, Port, check_size
from protox_ray.agents.networks.onnx_normaliser import normaliser_in
from protox_ray.agents.networks.policy import network_agent
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as

_DTYPES = {
    "tensor(bool)": np.bool_,
    "tensor(int8)": np.int8,
    "tensor(uint8)": np.uint8,
    "tensor(int16)": np.int16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}
_UNSUPPORTED = re.compile(
    r"IR version|[Oo]pset \d|NOT_IMPLEMENTED|not a registered|No Op registered"
)
# Every operator that draws numbers has one of these in its name.
_DRAWS = re.compile(rb"Random|Multinomial|Bernoulli|Dropout|Sampling")
# A node as ONNX serialises it: this output, perhaps a name, and the operator.
_SAMPLE_FROM_TANH = re.compile(rb"\x12\x12continuous_actions(\x1a.[^\x22]*)?\x22\x04Tanh", re.S)


def external_data(name: str) -> tuple[str, str]:
    """The names under which exporters keep a model's weights beside it."""
    return f"{name}.data", f"{name}_data"


@dataclass(frozen=True)
class OnnxNetwork(Network):
    """A model's files in memory, so that it can travel to workers."""

    content: bytes
    weights: dict[str, bytes]

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        for name, content in self.weights.items():
            options.add_external_initializers_from_files_in_memory(
                [name], [content], [len(content)]
            )
        return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {"content": self.content, "weights": self.weights}

    @property
    def inputs(self) -> list[Port]:
        return [
            Port(i.name, _DTYPES[i.type], tuple(s if isinstance(s, int) else None for s in i.shape))
            for i in self.session.get_inputs()
        ]

    @cached_property
    def outputs(self) -> list[str]:
        return [output.name for output in self.session.get_outputs()]

    def run(self, arrays: Arrays) -> Arrays:
        return dict(zip(self.outputs, self.session.run(self.outputs, arrays), strict=True))

    def is_pure(self) -> bool:
        return not _DRAWS.search(self.content)

    def normaliser(self, name: str, size: int) -> tuple[np.ndarray, np.ndarray] | None:
        return normaliser_in(self.content, name, size)

    def lacks_tanh(self, output: str) -> bool:
        """ML-Agents' SAC squashes the action that it samples, but exports the mean as it is."""
        is_mean = output == "deterministic_continuous_actions"
        return is_mean and bool(_SAMPLE_FROM_TANH.search(self.content))


def load_onnx(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    agent.allow_only("an ONNX model", *SETTINGS)
    interface = inspect_env(agent.preprocess(env))
    files = [path, *filter(Path.is_file, map(path.with_name, external_data(path.name)))]
    check_size(files)
    with failing_as(f"Can't read {path}"):
        graph = OnnxNetwork(path.read_bytes(), {file.name: file.read_bytes() for file in files[1:]})
    for port in _opened(graph, path).get_inputs():
        if port.type not in _DTYPES:
            raise ProtoxError(f"{path} takes {port.name} as {port.type}, and we have only numbers.")
    return network_agent(graph, interface, agent, files)


def _opened(graph: OnnxNetwork, path: Path) -> onnxruntime.InferenceSession:
    """A file that is too new for the runtime, or has an operator that it lacks, isn't damaged."""
    try:
        return graph.session
    except Exception as error:
        if _UNSUPPORTED.search(str(error)):
            what = f"{path} is ONNX that onnxruntime {onnxruntime.__version__} can't run"
        else:
            what = (
                f"{path} isn't a whole ONNX model, with its weights inside or in {path.name}.data"
            )
        with failing_as(what):
            raise
