"""The tensors in an SB3 zip's policy.pth as arrays.

Usual files are read here, since importing torch for `torch.load` takes over a second, and nothing
else in a tree's run needs it. Any other file is left to torch.
"""

import io
import pickle
import re
import zipfile
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import numpy as np

from protox_ray.errors import ProtoxError

Weights = dict[str, np.ndarray]

_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "LongStorage": "<i8"}
_UNUSED = re.compile(
    r"^((lstm_)?critic|\w+_target\.|(mlp_extractor\.)?value_net\.|vf_features_extractor\.)"
    r"|^(actor\.)?(log_std|sde_features_extractor)"
)


class _UnusualError(Exception):
    """The file holds something that only torch can read."""


def read_weights(content: bytes, owner: str) -> Weights:
    """A state dict that `torch.save` wrote. It runs no code of the file's."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            stored = _TensorUnpickler(archive).load()
    except (zipfile.BadZipFile, _UnusualError):  # before torch 1.6 it was no archive
        stored = _read_with_torch(content)
    if not isinstance(stored, dict) or not all(isinstance(t, np.ndarray) for t in stored.values()):
        raise ProtoxError(f"{owner} holds more than tensors in its policy.pth.")
    if not all(np.isfinite(tensor).all() for tensor in stored.values()):
        raise ProtoxError(f"{owner} holds NaN or infinite weights: its training diverged.")
    return dict(stored)


class _TensorUnpickler(pickle.Unpickler):
    """The archive has a pickle of the tensors' layouts, and a member of raw numbers for each."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._folder = archive, archive.namelist()[0].partition("/")[0]
        self._storages: dict[str, np.ndarray] = {}
        with suppress(KeyError):  # older files don't say, and are little-endian
            if self._member("byteorder") != b"little":
                raise _UnusualError
        super().__init__(io.BytesIO(self._member("data.pkl")))

    def _member(self, name: str) -> bytes:
        return self._archive.read(f"{self._folder}/{name}")

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _tensor
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise _UnusualError

    def persistent_load(self, reference: Any) -> np.ndarray:
        _, dtype, key, *_ = reference
        if dtype not in _STORAGES.values():
            raise _UnusualError
        if key not in self._storages:
            self._storages[key] = np.frombuffer(self._member(f"data/{key}"), dtype)
        return self._storages[key]


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    """A view of a storage. NumPy refuses one that reaches outside it."""
    size = storage.itemsize
    tensor = np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
    if tensor.size > storage.size:
        raise _UnusualError
    return tensor


def _read_with_torch(content: bytes) -> Weights | None:
    """None if the file holds anything but tensors."""
    import torch

    try:
        stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        return None
    if not all(isinstance(tensor, torch.Tensor) for tensor in stored.values()):
        return None
    # The network is rebuilt in float32, and NumPy lacks some of torch's other floats.
    return {key: (t.float() if t.is_floating_point() else t).numpy() for key, t in stored.items()}


def under_todays_names(weights: Weights) -> Weights:
    """The weights of a stock policy, as today's classes name them.

    The layers that actor and critic shared before SB3 1.8 move to the front of the actor.
    """
    shared = 2 * len(widths(weights, "mlp_extractor.shared_net"))  # each has its activation
    linear_ars = all(key.startswith("action_net.") for key in weights)
    moved = {}
    for key, value in weights.items():
        if layer := re.fullmatch(r"mlp_extractor\.(shared|policy)_net\.(\d+)\.(.+)", key):
            index = int(layer[2]) + (shared if layer[1] == "policy" else 0)
            key = f"mlp_extractor.policy_net.{index}.{layer[3]}"
        elif linear_ars:  # before sb3-contrib 1.7, its one layer had no number
            key = re.sub(r"^action_net\.(weight|bias)", r"action_net.0.\1", key)
        moved[key] = value
    return moved


def widths(weights: Weights, network: str) -> list[int]:
    """The sizes of a sequence of linear layers, each followed by its activation."""
    names = (f"{network}.{index}.weight" for index in range(0, 2 * len(weights), 2))
    return [len(weights[name]) for name in names if name in weights]


def plays_a_part(key: str) -> bool:
    """Whether the deterministic action depends on this weight."""
    return not _UNUSED.search(key)
