"""Fingerprints as the first release computed them, so that the runs that it finished are kept.

It hashed every setting, the reprs of classes and the source of our own wrappers. What those were
is written down here, and never changes.
"""

# ruff: noqa: C408

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.spec import AgentSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import layers, make_native
from protox_ray.envs.spec import EnvSpec
from protox_ray.manifest import Manifest
from protox_ray.report.results import RESULT_FILE, read_result
from protox_ray.runs.fingerprint import Fingerprint, short_hash
from protox_ray.settings import Settings, plain
from protox_ray.storage import Location

_PREPROCESSING = dict(atari="gymnasium", atari_args={}, stack=1, padding=None, frames=False)
_ENCODER = dict(
    recipe="supervised", encoder="compact", dimensions=64, encoder_steps=4000, learning_rate=2e-3,
    quadruplet=None, margin_near=2.0, margin_far=2.5, window=15, appearance=None, soft_labels=4.0,
)  # fmt: skip
_LAYERS = dict(
    per_action=8, max_prototypes=None, projections=3, separation=1e-3, clustering=2e-2,
    representability=1e-4, isometry=0.5, isometry_layer=True,
)  # fmt: skip
# Each class's settings, with their defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Wrapper": dict(name=None, args={}),
    "Preprocessing": _PREPROCESSING,
    "EnvSpec": dict(
        id=None, args={}, wrappers=[], feature_names=None, action_names=None,
        preprocessing=_PREPROCESSING,
    ),
    "AgentSpec": dict(
        source=None, trust=False, vecnormalize=None, frame_stack=None, atari=None, batched=False,
        pixel_range=None, output=None, action_scale=None,
    ),
    "TrainSettings": dict(
        algo="ppo", library="sb3", steps=None, checkpoints=10, hyperparameters={},
    ),
    "RecordSettings": dict(steps=30_000, noise=0.0, frames=None),
    "TreeSettings": dict(
        depth=None, max_depth=10, sampler="iterative", learner="opct", refine=False, samples=30_000,
        rounds=10, round_samples=1000, candidates=10, attempts=None, select_episodes=100,
        test_episodes=200, epsilon=None, refine_steps=None, max_env_steps=None,
    ),
    "EncoderSettings": _ENCODER,
    "LayerSettings": _LAYERS,
    "PrototypeSettings": _ENCODER | _LAYERS | dict(
        encoder_space=None, protox_space=None, max_train_steps=100_000, play_episodes=20,
    ),
    "Dimension": dict(grid=None, choice=None, uniform=None, loguniform=None),
    "SearchSpace": dict(
        format_version=1, target=None, samples=1, scheduler="fifo", gpus_per_trial=1, space=None,
    ),
}  # fmt: skip
_SOURCES = {
    "protox_ray.envs.atari": "ccea1390997bc556cd7cf76c3fd5387c20b9280e348be2f5da4f358f0c1271f0",
    "protox_ray.envs.mario": "623226a03308654c1a0e117489fdfca8e4724ebf1dbfd8f421e9de384f2e0181",
    "protox_ray.envs.stacking": "70842f24a5a9cb859469564b4817a0592e04ce0d8e1efab5a1dba0705a39ce0d",
    "protox_ray.envs.swingup": "f56dd0ac2095e96f87c23eef9ab7b7f2d2eab4e395143430a67c34144e403dc6",
}
# Our own search of encoders has gained this dimension, which outdates no finished one.
_OUR_QUADRUPLET = dict(grid=None, choice=None, uniform=[0.0, 0.1], loguniform=None)
_RUN_SETTINGS = ("env", "train", "record", "tree", "prototypes", "seed")


def default_folder(storage: Location, command: str, subject: str, *inputs: Any) -> Location:
    """Where a run went without `--out`. All runs with these few inputs shared it."""
    name = re.sub(r"[^\w.-]+", "-", subject.rstrip("/").rpartition("/")[2])[:60]
    return storage / f"{command}-{name}-{short_hash(_plain(inputs))[:8]}"


def is_made_from(folder: Location, manifest: Manifest, made_from: Fingerprint) -> bool:
    if manifest.fingerprint != "run":
        return manifest.fingerprint == name_of(made_from)
    if not (folder / RESULT_FILE).is_file() or manifest.damaged(folder):
        return False
    stored = read_result(folder)["settings"]  # a whole `protox run` had no fingerprint
    return all(stored[name] == _plain(made_from.inputs.get(name)) for name in _RUN_SETTINGS)


def name_of(made_from: Fingerprint) -> str:
    return made_from.label + short_hash(list(_listed(made_from.inputs.values())))


def _listed(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Interface):
            yield from (_plain(value.spec), _source_digest(value.spec))
        elif isinstance(value, AgentSpec):  # it wasn't hashed, but a newer setting must tell
            yield from _plain(value).keys() - _DEFAULTS["AgentSpec"].keys()
        else:
            yield _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Fingerprint):
        return name_of(value)
    if isinstance(value, Trajectories):
        return _data_digest(value)
    if isinstance(value, Settings):
        return _settings(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(_listed(value)) if isinstance(value, list | tuple) else plain(value)


def _settings(settings: Settings) -> dict[str, Any]:
    """One that is unset had the default of that time. A newer one counts only if it is used."""
    defaults = _DEFAULTS.get(type(settings).__name__, {})
    names = (settings.model_fields_set & defaults.keys()) | settings.changed().keys()
    values = defaults | {name: _plain(getattr(settings, name)) for name in names}
    if values.get("target") == "encoder" and values["space"].get("quadruplet") == _OUR_QUADRUPLET:
        del values["space"]["quadruplet"]
    return values


def _source_digest(spec: EnvSpec) -> str:
    with closing(make_native(spec, render=True)) as env:
        modules = [spec.id.rpartition(":")[0], *(type(layer).__module__ for layer in layers(env))]
    combined = hashlib.sha256()
    for name in modules:
        file = getattr(sys.modules.get(name), "__file__", None)
        if name.startswith("protox_ray."):
            combined.update(bytes.fromhex(_SOURCES.get(name, "")))
        elif file and Path(file).is_file():
            combined.update(hashlib.sha256(Path(file).read_bytes()).digest())
    return combined.hexdigest()


class _Shown:
    """An object with the repr that one of our records had."""

    def __init__(self, kind: str, record: Any, *fields: str) -> None:
        values = (f"{name}={getattr(record, name, None)!r}" for name in fields)
        self._text = f"{kind}({', '.join(values)})"

    def __repr__(self) -> str:
        return self._text


def _data_digest(data: Trajectories) -> str:
    features = (_Shown("Feature", f, "name", "path", "equals") for f in data.features or ())
    described = (
        None if data.features is None else tuple(features),
        _Shown("Actions", data.actions, "names", "values", "low", "high"),
        _Shown("Preprocessing", data.preprocessing, *_PREPROCESSING),
        data.has_episodes,
    )
    combined = hashlib.sha256(repr((described, data.pixels and data.pixels.digest)).encode())
    for array in (data.episode, data.action, data.observation, data.scores, data.split, data.mask):
        combined.update(b"" if array is None else np.ascontiguousarray(array).data)
    return combined.hexdigest()
