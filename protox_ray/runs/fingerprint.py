"""What a result is made from, so that the same command can tell that it is already there."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.digest import digest_files
from protox_ray.envs.interface import Interface
from protox_ray.manifest import Manifest
from protox_ray.runs.inputs import code_file
from protox_ray.settings import Settings, non_default


class Unsure(str):
    """A hash that tells two things apart, but may stay the same when one of them changes."""


class _Entry(NamedTuple):
    value: Any
    given: bool = True
    is_default: bool = False


@dataclass(frozen=True)
class Fingerprint:
    """Named inputs: plain values, settings, an environment, demonstrations or other fingerprints.

    Settings are compared one by one. So a finished result still stands after a release has added
    a setting, or has changed the default of one that its user left alone.

    Attributes:
        label: Begins its `name`.
    """

    inputs: dict[str, Any]
    label: str = ""

    @cached_property
    def _entries(self) -> dict[str, _Entry]:
        return dict(_entries_of("", self))

    @property
    def is_sure(self) -> bool:
        return not any(isinstance(entry.value, Unsure) for entry in self._entries.values())

    @property
    def name(self) -> str:
        """One hash of everything, to name a folder by."""
        chosen = {name: e.value for name, e in self._entries.items() if not e.is_default}
        return self.label + short_hash(non_default(chosen))

    def manifest(self, files: dict[str, str]) -> Manifest:
        """Values are stored as hashes: an environment's arguments may be large, or secret."""
        inputs = {name: short_hash(non_default(e.value)) for name, e in self._entries.items()}
        unset = [name for name, entry in self._entries.items() if not entry.given]
        return Manifest(self.name, files, inputs, unset)

    def agrees_with(self, stored: Manifest) -> bool:
        then, now = stored.inputs or {}, self.manifest({}).inputs or {}

        def agrees(name: str) -> bool:
            if name not in then:
                return self._entries[name].is_default
            given = name in now and self._entries[name].given
            return then[name] == now.get(name) or (name in stored.unset and not given)

        return all(map(agrees, then | now))


def fingerprint(*unnamed: Any, **inputs: Any) -> Fingerprint:
    """What a stage is made from. An input that is None counts as one that isn't there."""
    return Fingerprint({str(index): value for index, value in enumerate(unnamed)} | inputs)


def identity(agent: Agent, source: AgentSpec | None = None) -> Fingerprint:
    """An agent in its environment. `source` adds the settings by which its files are read."""
    # Where the files are doesn't matter, since their contents are hashed.
    reading = (source or AgentSpec(source=None)).replace(
        source=None, trust=False, vecnormalize=None
    )
    files = agent.digest or _sketch(agent, source)
    return fingerprint(files=files, env=agent.interface, reading=reading)


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _entries_of(name: str, value: Any) -> Iterator[tuple[str, _Entry]]:
    if isinstance(value, Interface):
        value = fingerprint(spec=value.spec, source=value.digest)
    elif isinstance(value, tuple):
        value = fingerprint(*value)
    if isinstance(value, Fingerprint):
        for key, part in value.inputs.items():
            yield from _entries_of(f"{name}.{key}".lstrip("."), part)
    elif isinstance(value, Settings):
        yield name, _Entry("settings")
        yield from _settings_under(name, value)
    elif isinstance(value, Trajectories):
        yield name, _Entry(value.digest())
    else:
        yield name, _Entry(value, given=value is not None, is_default=value is None)


def _settings_under(name: str, settings: Settings) -> Iterator[tuple[str, _Entry]]:
    changed = settings.changed()
    for key in type(settings).model_fields:
        value = getattr(settings, key)
        nested = isinstance(value, Settings)
        given, is_default = key in settings.model_fields_set, key not in changed
        yield f"{name}.{key}", _Entry("settings" if nested else value, given, is_default)
        if nested:
            yield from _settings_under(f"{name}.{key}", value)


class _CodePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Code is what it does, whichever line or notebook cell it was written in."""
        if isinstance(value, CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names),)
        return super().reducer_override(value)


def _sketch(agent: Agent, source: AgentSpec | None) -> Unsure:
    """A function's code and the values that it holds, though not the files that it may read."""
    sketch = hashlib.sha256(digest_files([code_file(source)] if source else []).encode())
    with suppress(Exception):  # one that can't be pickled is known by its file alone
        pickler = _CodePickler(SimpleNamespace(write=sketch.update))
        pickler.dump(getattr(agent.policy, "function", None))
    return Unsure(sketch.hexdigest())
