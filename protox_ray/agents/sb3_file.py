"""Reading a Stable-Baselines3 zip: its JSON and its weights, and no pickle unless trusted."""

import base64
import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common import torch_layers
from stable_baselines3.common.policies import BasePolicy

from protox_ray.agents.inert_pickle import load_inert, pickled_name
from protox_ray.errors import ProtoxError, failing_as, require
from protox_ray.imports import import_object

MAX_INFLATED_BYTES = 2 * 2**30

LIBRARY_POLICIES = re.compile(r"(stable_baselines3|sb3_contrib)(\.\w+)+\.policies")
# These shape training or exploration only, and some no longer exist.
_IRRELEVANT = {"optimizer_class", "optimizer_kwargs", "device", "sde_net_arch"}


@dataclass(frozen=True)
class SavedModel:
    """The contents of a zip. `data` has a readable summary beside each pickled value."""

    path: Path
    data: dict[str, Any]
    weights: dict[str, torch.Tensor]
    trust: bool

    @classmethod
    def read(cls, path: Path, *, trust: bool) -> "SavedModel":
        with (
            failing_as(f"{path} isn't a whole Stable-Baselines3 file"),
            zipfile.ZipFile(path) as zipped,
        ):
            if "parameters" in zipped.namelist():
                raise ProtoxError(
                    f"{path} comes from the TensorFlow Stable Baselines. Export it to ONNX."
                )
            _check_inflated([zipped.getinfo(name) for name in ("data", "policy.pth")], path)
            data = json.loads(zipped.read("data"))
            tensors = io.BytesIO(zipped.read("policy.pth"))
            with suppress(zipfile.BadZipFile):  # since torch 1.6 it is an archive in its turn
                _check_inflated(zipfile.ZipFile(tensors).infolist(), path)
            tensors.seek(0)
            try:
                weights = torch.load(tensors, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise ProtoxError(f"{path} holds more than tensors in its policy.pth.") from None
            if not all(torch.isfinite(tensor).all() for tensor in weights.values()):
                raise ProtoxError(f"{path} holds NaN or infinite weights: its training diverged.")
        return cls(path, data, weights, trust)

    def policy_class(self) -> type[BasePolicy]:
        module, name = pickled_name(self._pickle("policy_class")) or ("", "")
        if "Lstm" in name or "Recurrent" in name or any("lstm" in key for key in self.weights):
            raise ProtoxError(
                f"{self.path} is a recurrent agent. Those aren't supported: trees and prototypes "
                "explain an action by the current state alone."
            )
        if "Maskable" in name:
            raise ProtoxError(f"{self.path} needs action masks, which aren't supported.")
        if module.startswith("sb3_contrib"):
            require("sb3_contrib", "contrib", str(self.path))
        if LIBRARY_POLICIES.fullmatch(module):
            found = import_object(f"{module}:{name}")
            if isinstance(found, type) and issubclass(found, BasePolicy):
                return found
        return self._unpickle("policy_class", "a custom policy class")

    def policy_arguments(self) -> dict[str, Any]:
        stored = self.data.get("policy_kwargs") or {}
        pickled = ":serialized:" in stored
        arguments = {}
        for key, value in stored.items():
            if key in _IRRELEVANT or key.startswith(":"):
                continue
            if pickled and isinstance(value, str):  # a summary, for what JSON can't hold
                custom = "feature extractor" if key.startswith("features_extractor") else key
                value = (
                    _library_class(value)
                    or self._unpickle("policy_kwargs", f"a custom {custom}")[key]
                )
            arguments[key] = value
        return arguments

    def space(self, name: str) -> dict[str, Any]:
        """The summary of `observation_space` or `action_space`, with its `kind` and `shape`."""
        stored = self.data[name]
        shape = stored.get("_shape", stored.get("shape"))
        kind = re.findall(r"\w+", stored[":type:"])[-1]
        return stored | {"kind": kind, "shape": None if shape is None else tuple(shape)}

    def met_vecnormalize(self) -> bool:
        """Whether it surely trained inside `VecNormalize`. Off-policy files don't tell."""
        return bool(self.data.get("_last_original_obs")) and "buffer_size" not in self.data

    def training_return(self) -> float | None:
        """The mean return of the last training episodes, where the file has them."""
        with suppress(Exception):  # they only serve a warning
            episodes = load_inert(self._pickle("ep_info_buffer")).items
            return float(np.mean([episode["r"] for episode in episodes])) if episodes else None
        return None

    def _pickle(self, key: str) -> bytes:
        return base64.b64decode(self.data[key][":serialized:"])

    def _unpickle(self, key: str, what: str) -> Any:
        if not self.trust:
            raise ProtoxError(
                f"{self.path} has {what}, which is stored as pickled code. "
                "If you trust the file, pass --trust to let it run."
            )
        with failing_as(f"Can't rebuild {what} from {self.path}"):
            return pickle.loads(self._pickle(key))


def _check_inflated(members: list[zipfile.ZipInfo], path: Path) -> None:
    if sum(member.file_size for member in members) > MAX_INFLATED_BYTES:
        raise ProtoxError(f"{path} inflates past the limit of {MAX_INFLATED_BYTES >> 30} GiB.")


def _library_class(summary: str) -> type | None:
    """The activation or stock feature extractor that `<class '...'>` names."""
    for pattern, module in (
        (r"<class 'torch\.nn\.modules\.(?:activation|linear)\.(\w+)'>", torch.nn),
        (r"<class 'stable_baselines3\.common\.torch_layers\.(\w+)'>", torch_layers),
    ):
        if match := re.fullmatch(pattern, summary):
            found = getattr(module, match[1], None)
            return found if isinstance(found, type) and issubclass(found, torch.nn.Module) else None
    return None
