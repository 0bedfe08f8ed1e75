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
from typing import IO, Any

import numpy as np
from gymnasium import Space

from protox_ray.agents.normalization import by_key
from protox_ray.agents.sb3.inert_pickle import load_inert, pickled_name
from protox_ray.agents.sb3.spaces import space_from_summary
from protox_ray.agents.sb3.weights import Weights, read_weights
from protox_ray.errors import ProtoxError, failing_as

MAX_INFLATED_BYTES = 2 * 2**30

_STOCK_POLICIES = re.compile(r"(stable_baselines3|sb3_contrib)(\.\w+)+\.policies")
# These shape training or exploration only, and some no longer exist.
_IRRELEVANT = {"optimizer_class", "optimizer_kwargs", "device", "sde_net_arch"}


@dataclass(frozen=True)
class SavedModel:
    """The contents of a zip. `data` has a readable summary beside each pickled value.

    Attributes:
        name: What messages call it.
        observation_space: What its network took.
    """

    name: str
    data: dict[str, Any]
    weights: Weights
    observation_space: Space
    action_space: Space
    trust: bool

    @classmethod
    def read(cls, file: Path | IO[bytes], name: str, *, trust: bool) -> "SavedModel":
        with failing_as(f"Can't open {name}"), _open(file, name) as zipped:
            folder = _folder_of_the_agent(zipped.namelist(), name)
            with failing_as(f"{name} isn't a whole Stable-Baselines3 file"):
                members = [zipped.getinfo(folder + part) for part in ("data", "policy.pth")]
                _check_inflated(members, name)
                text, tensors = map(zipped.read, members)
                with suppress(zipfile.BadZipFile):  # since torch 1.6 it is an archive in its turn
                    _check_inflated(zipfile.ZipFile(io.BytesIO(tensors)).infolist(), name)
                data, weights = json.loads(text), read_weights(tensors, name)
                summaries = data["observation_space"], data["action_space"]
        with failing_as(f"Can't read the spaces that {name} was trained on"):
            observations, actions = map(space_from_summary, summaries)
        return cls(name, data, weights, observations, actions, trust)

    def stock_class(self) -> str | None:
        """The policy's class as `module:name`, if it is one of the libraries' own."""
        with failing_as(f"{self.name} isn't a whole Stable-Baselines3 file"):
            module, name = pickled_name(self._pickle("policy_class")) or ("", "")
        return f"{module}:{name}" if _STOCK_POLICIES.fullmatch(module) else None

    def policy_arguments(self) -> dict[str, Any]:
        """What JSON can't hold, such as a class, is there as the text that Python prints for it."""
        stored = self.data.get("policy_kwargs") or {}
        return {k: v for k, v in stored.items() if k not in _IRRELEVANT and not k.startswith(":")}

    def observations(self, key: str) -> dict[Any, np.ndarray]:
        """`_last_obs` or `_last_original_obs` by key. Empty where the file has none."""
        with suppress(Exception):  # they only serve as a check
            parts = by_key(load_inert(self._pickle(key)))
            return {key: np.asarray(part) for key, part in parts.items() if part.size}
        return {}

    def training_return(self) -> float | None:
        """The mean return of the last training episodes, where the file has them."""
        with suppress(Exception):  # they only serve a caution
            episodes = load_inert(self._pickle("ep_info_buffer")).items
            return float(np.mean([episode["r"] for episode in episodes])) if episodes else None
        return None

    def unpickle(self, key: str, what: str) -> Any:
        if not self.trust:
            raise ProtoxError(
                f"{self.name} has {what}, which is stored as pickled code. "
                "If you trust the file, pass --trust to let it run."
            )
        with failing_as(f"Can't rebuild {what} from {self.name}"):
            return pickle.loads(self._pickle(key))

    def _pickle(self, key: str) -> bytes:
        return base64.b64decode(self.data[key][":serialized:"])


def _open(file: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise ProtoxError(
            f"{name} isn't a whole zip: it was cut short, or only points to the real file, as "
            "Git LFS does. Copy or fetch it again."
        ) from None


def _folder_of_the_agent(members: list[str], name: str) -> str:
    """The top, or the folder that a user gets by unpacking the zip and packing it again."""
    folders = [m.removesuffix("policy.pth") for m in members if m.split("/")[-1] == "policy.pth"]
    if len(folders) == 1 and f"{folders[0]}data" in members:
        return folders[0]
    if "parameters" in members:
        raise ProtoxError(f"{name} comes from the TensorFlow Stable Baselines. Export it to ONNX.")
    if {"data", "_stable_baselines3_version"} <= set(members) and not folders:
        raise ProtoxError(
            f"{name} has Stable-Baselines3's layout but no torch weights, so it comes from SBX, "
            "the JAX version. Load it with SBX in a function of your own that returns "
            "`model.predict(observation, deterministic=True)[0]`, and give --agent that."
        )
    raise ProtoxError(
        f"{name} is a zip, but not one that Stable-Baselines3's `model.save` wrote, with `data` "
        f"and `policy.pth`. It holds {', '.join(members[:4]) or 'nothing'}"
        f"{', …' * (len(members) > 4)}. If your agent is among those, unpack it first."
    )


def _check_inflated(members: list[zipfile.ZipInfo], name: str) -> None:
    if sum(member.file_size for member in members) > MAX_INFLATED_BYTES:
        raise ProtoxError(f"{name} inflates past the limit of {MAX_INFLATED_BYTES >> 30} GiB.")
