"""What a result is made from, so that the same command can tell that it is already there."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, Self

import cloudpickle

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.digest import digest_code, digest_files, imported_by, is_installed
from protox_ray.envs.interface import Interface
from protox_ray.manifest import Manifest
from protox_ray.runs.inputs import code_file
from protox_ray.settings import Settings, non_default

# Raised by a release whose fixes can change a figure, so that results made before it are redone.
REVISION = 1


class _PartialHash(str):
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
        revision: Of our own methods. What took long to train, and no fix changes, has none.
    """

    inputs: dict[str, Any]
    label: str = ""
    revision: int | None = None

    @cached_property
    def _entries(self) -> dict[str, _Entry]:
        revised = {"revision": _Entry(self.revision)} if self.revision else {}
        return dict(_entries_of("", self)) | revised

    @property
    def is_sure(self) -> bool:
        return not any(isinstance(entry.value, _PartialHash) for entry in self._entries.values())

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
        if stored.inputs is None:
            return False
        then, now = stored.inputs, self.manifest({}).inputs or {}

        def agrees(name: str) -> bool:
            if name not in then:
                return self._entries[name].is_default
            given = name in now and self._entries[name].given
            return then[name] == now.get(name) or (name in stored.unset and not given)

        return all(map(agrees, then | now))


def fingerprint(*unnamed: Any, **inputs: Any) -> Fingerprint:
    """What a stage is made from. An input that is None counts as one that isn't there."""
    numbered = {str(index): value for index, value in enumerate(unnamed)}
    return Fingerprint(numbered | inputs, revision=REVISION)


def identity(agent: Agent, source: AgentSpec | None = None) -> Fingerprint:
    """An agent in its environment. `source` adds the settings by which its files are read."""
    # Where the files are doesn't matter, since their contents are hashed.
    reading = (source or AgentSpec(source=None)).replace(
        source=None, trust=False, vecnormalize=None
    )
    files = agent.digest or _hash_of_function(agent, source)
    # Only trusted files can name classes of the user's own, such as a feature extractor.
    code = _CodeHasher.of(agent.policy).code() if source and source.trust else None
    return fingerprint(files=files, env=agent.interface, reading=reading, code=code)


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _entries_of(name: str, value: Any) -> Iterator[tuple[str, _Entry]]:
    if isinstance(value, Interface):
        value = fingerprint(spec=value.spec, source=value.digest, others=_others_in(value))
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


def _others_in(interface: Interface) -> tuple[Fingerprint, ...] | None:
    """Whoever plays the seats that aren't the agent's."""
    seated: Any = interface.seating.others if interface.seating else {}
    players = {id(other): other for other in seated.values()}.values()
    return tuple(identity(other.agent, other.source) for other in players) or None


def _settings_under(name: str, settings: Settings) -> Iterator[tuple[str, _Entry]]:
    changed = settings.changed()
    for key in type(settings).model_fields:
        value = getattr(settings, key)
        nested = isinstance(value, Settings)
        given, is_default = key in settings.model_fields_set, key not in changed
        yield f"{name}.{key}", _Entry("settings" if nested else value, given, is_default)
        if nested:
            yield from _settings_under(f"{name}.{key}", value)


class _CodeHasher(cloudpickle.Pickler):
    """A hash of an object's code and values, and the modules that its parts come from."""

    def __init__(self) -> None:
        self.hash, self._modules = hashlib.sha256(), set[str]()
        self._functions: list[FunctionType] = []
        super().__init__(SimpleNamespace(write=self.hash.update))

    @classmethod
    def of(cls, value: Any) -> Self:
        hasher = cls()
        with suppress(Exception):  # what can't be pickled is known by its files alone
            hasher.dump(value)
        for function in hasher._functions:  # it grows, by the functions that these call
            for held in _globals_of(function):
                with suppress(Exception):
                    hasher.dump(held)
        return hasher

    def reducer_override(self, value: Any) -> Any:
        """Code is what it does, whichever line or notebook cell it was written in."""
        if isinstance(value, type | FunctionType):
            self._modules.add(str(value.__module__))
            if not is_installed(str(value.__module__)):
                parts = vars(value).values() if isinstance(value, type) else [value]
                functions = (part for part in parts if isinstance(part, FunctionType))
                self._functions += [each for each in functions if each not in self._functions]
        if isinstance(value, CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names),)
        return super().reducer_override(value)

    def code(self) -> str | None:
        """A hash of the user's own among those modules. A script's classes are stored whole."""
        own = sorted(name for name in self._modules - {"__main__"} if not is_installed(name))
        return digest_code(own) if own else None


def _globals_of(function: FunctionType) -> Iterator[Any]:
    """What it reads in the user's modules, such as weights that one loaded as it was imported."""
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    names = sorted({name for code in codes for name in code.co_names})
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        if not isinstance(value, ModuleType):
            yield value
        elif not is_installed(value.__name__):
            yield from (vars(value)[name] for name in names if name in vars(value))


def _hash_of_function(agent: Agent, source: AgentSpec | None) -> _PartialHash:
    """Its code, its imports and the values that it holds, though not the files that it reads."""
    hasher, file = (
        _CodeHasher.of(getattr(agent.policy, "function", None)),
        source and code_file(source),
    )
    if isinstance(file, Path):
        hasher.hash.update((digest_files([file]) + digest_code(imported_by(file))).encode())
    return _PartialHash(short_hash([hasher.hash.hexdigest(), hasher.code()]))
