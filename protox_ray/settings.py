"""Typed settings, and reading them from YAML and from `key=value` pairs."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, Self, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from protox_ray.credentials import is_secret
from protox_ray.errors import ProtoxError, failing_as, suggest

MAX_YAML_BYTES = 256 * 1024
MAX_YAML_NESTING = 32
MAX_YAML_VALUES = 100_000

Part = TypeVar("Part", bound="Settings")


class _Items(list[Any]):
    """A YAML list that remembers how its items were spelt."""

    as_written: list[Any]


class Settings(BaseModel):
    """A frozen record that checks its values and rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _text_stays_text(cls, value: Any, info: ValidationInfo) -> Any:
        """Names such as `[off, on]` or `56` are text where only text will do. A path is text."""
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, _Items) and _takes_text(cls, info.field_name):
            return value.as_written
        return str(value) if type(value) is int and _takes_text(cls, info.field_name) else value

    @field_validator("*", mode="after")
    @classmethod
    def _ordinary_lists(cls, value: Any) -> Any:
        """Arguments go on to other libraries, whose saved files must need no class of ours."""
        if type(value) is dict:
            return {key: cls._ordinary_lists(item) for key, item in value.items()}
        if isinstance(value, _Items):
            return [cls._ordinary_lists(item) for item in value]
        return value

    @classmethod
    def parse(cls, values: Any, source: str = "") -> Self:
        """Build the record from a user's values, or say which of them is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = _describe(cls, error)
            raise ProtoxError(f"{source}: {problem}" if source else problem) from None

    def part(self, kind: type[Part]) -> Part:
        """The values that belong to `kind`, one of the classes that this one combines."""
        return kind.parse({k: v for k, v in self._given().items() if k in kind.model_fields})

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return self.parse(self._given() | changes)

    def _given(self) -> dict[str, Any]:
        """The values that were set. A copy is made of these, so that the others stay unset."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def changed(self) -> dict[str, Any]:
        """The values that aren't their defaults."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if field.is_required()
            or plain(getattr(self, name)) != plain(field.get_default(call_default_factory=True))
        }


@cache
def _takes_text(model: type[BaseModel], name: str) -> bool:
    """Whether a setting is text, or a list of it, and nothing else."""

    def leaves(annotation: Any) -> set[Any]:
        parts = get_args(annotation)
        return set().union(*map(leaves, parts)) if parts else {annotation}

    return leaves(model.model_fields[name].annotation) - {NoneType, ...} == {str}


def plain(value: Any) -> Any:
    """Settings as JSON's types. A function stands as its name, and any other object as its repr."""
    if isinstance(value, BaseModel | Mapping):
        return {str(key): plain(item) for key, item in dict(value).items()}
    if hasattr(value, "tolist"):  # an array's repr leaves out its middle
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if callable(value):
        named = value if hasattr(value, "__qualname__") else type(value)
        return f"{named.__module__}:{named.__qualname__}"
    return repr(value)


def non_default(value: Any) -> Any:
    """`plain`, without the settings that have their defaults: adding a setting doesn't alter it."""
    if isinstance(value, Settings):
        return {name: non_default(item) for name, item in value.changed().items()}
    if isinstance(value, Mapping):
        return {str(key): non_default(item) for key, item in value.items()}
    return (
        [non_default(item) for item in value] if isinstance(value, list | tuple) else plain(value)
    )


def _describe(model: type[BaseModel], error: ValidationError) -> str:
    problems = error.errors()
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = [str(part) for part in problem["loc"]]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting {key!r}. {suggest(path[-1], _keys_under(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"The setting {key!r} is required."
    if problem["input"] is None and key:
        return f"The setting {key!r} is blank. Give it a value, or leave it out."
    if problem["type"] == "string_type" and isinstance(problem["input"], bool | float | date):
        return f"The setting {key!r} takes text, not {problem['input']}. Put it in quotes."
    reason = problem["msg"].removeprefix("Value error, ")
    return f"Can't use {problem['input']!r:.80} for {key}: {reason}." if key else f"{reason}."


def _keys_under(model: type[BaseModel], path: list[str]) -> Iterable[str]:
    for part in path:
        field = model.model_fields.get(part)
        for option in (field.annotation, *get_args(field.annotation)) if field else ():
            if isinstance(option, type) and issubclass(option, BaseModel):
                model = option
    return model.model_fields


_NUMBERS = {
    "tag:yaml.org,2002:int": r"[-+]?(0|[1-9][\d_]*)$",
    "tag:yaml.org,2002:float": r"[-+]?((\d[\d_]*\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?|\.inf)$",
}


class _Loader(yaml.SafeLoader):
    """Safe YAML whose numbers are decimal, and which refuses a key given twice.

    PyYAML's own rules take `1e-3` for text, `010` for 8 and `1:30` for 90.
    """

    yaml_implicit_resolvers = {
        start: [(tag, pattern) for tag, pattern in resolvers if tag not in _NUMBERS]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1} sets {key.value!r} again")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_items(self, node: yaml.SequenceNode) -> list[Any]:
        items = _Items(self.construct_sequence(node, deep=True))
        items.as_written = [
            child.value or None if isinstance(child, yaml.ScalarNode) else item
            for child, item in zip(node.value, items, strict=True)
        ]
        return items


_Loader.add_constructor("tag:yaml.org,2002:seq", _Loader.construct_items)
for _tag, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_tag, re.compile(_pattern), list("-+.0123456789"))
# The Python tags in the configs of the SB3 zoo. A class or a function stays a name.
_Loader.add_multi_constructor("tag:yaml.org,2002:python/name:", lambda _, name, __: name)
_Loader.add_multi_constructor(
    "tag:yaml.org,2002:python/object/apply:collections.OrderedDict",
    lambda loader, _, node: dict(*loader.construct_sequence(node, deep=True)),
)
_Loader.add_multi_constructor(
    "tag:yaml.org,2002:python/tuple", lambda loader, _, node: loader.construct_sequence(node)
)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """The value of a YAML document that is within the limits above."""
    if len(text) > MAX_YAML_BYTES:
        raise ProtoxError(f"{source} is larger than the limit of {MAX_YAML_BYTES // 1024} KiB.")
    with failing_as(f"{source} isn't valid YAML"):
        try:
            _check_expansion(text, source)
            return yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            # The problem may quote a password that begins as a tag or an alias does.
            problem, written = str(error.problem), text.splitlines()[line - 1 : line]
            if re.search("alias|tag", problem) and is_secret(written):
                problem = "put its secret in quotes"
            raise ProtoxError(f"{source}, line {line}, isn't valid YAML: {problem}.") from None


def _check_expansion(text: str | bytes, source: str) -> None:
    """Count nesting and values, aliases expanded, before anything is built."""
    values = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = values - start
        if len(opened) > MAX_YAML_NESTING:
            raise ProtoxError(f"{source} nests deeper than the limit of {MAX_YAML_NESTING}.")
        if values > MAX_YAML_VALUES:
            raise ProtoxError(f"{source} expands past the limit of {MAX_YAML_VALUES:,} values.")


# What pasting or typing does to a file, where only one thing can be meant.
_SLIPS: tuple[tuple[bytes, Any], ...] = (
    (rb"^(\xef\xbb\xbf)?```\w*", b""),  # the fence of a code block
    (rb"^(?:\xc2\xa0| )+", lambda indent: indent[0].replace(b"\xc2\xa0", b" ")),  # no-break spaces
    (rb"(?<=[:,-])\xc2\xa0|\xc2\xa0(?=:|\r?$)", b" "),
    (rb"^\t+", lambda tabs: b"  " * len(tabs[0])),
    (rb"\"([A-Za-z]:\\[^\\\"'\n][^\"'\n]*)\"", rb"'\1'"),  # in "C:\temp", \t would be a tab
)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file; an empty file is an empty mapping."""
    with failing_as(f"Can't read {path}"), path.open("rb") as file:
        content = file.read(MAX_YAML_BYTES + 1)
    for slip, meant in _SLIPS:
        content = re.sub(slip, meant, content, flags=re.MULTILINE)
    values = parse_yaml(content, str(path))
    if not isinstance(values, dict | None):
        raise ProtoxError(f"{path} must hold `key: value` lines.")
    return values or {}


def parse_assignments(pairs: Iterable[str]) -> dict[str, Any]:
    """`["a.b=1", "c=[x, y]"]` as `{"a": {"b": 1}, "c": ["x", "y"]}`."""
    values: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            shown = "a secret" if is_secret(pair) else repr(pair)
            raise ProtoxError(f"Can't read {shown}: write it as key=value.")
        try:
            value = parse_yaml(text, f"The value of {key}")
        except ProtoxError:
            if not is_secret(key):
                raise
            raise ProtoxError(f"Can't read {key}: write it as \"{key}='…'\".") from None
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        values = combine(values, value)
    return values


def combine(one: Mapping[str, Any], other: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The settings of both. One that they disagree on is refused, since either could be meant."""
    combined = {**one, **other}
    for key in one.keys() & other.keys():
        if isinstance(one[key], Mapping) and isinstance(other[key], Mapping):
            combined[key] = combine(one[key], other[key], f"{prefix}{key}.")
        elif one[key] != other[key]:
            raise ProtoxError(f"The setting {prefix + key!r} is given twice. Give it once.")
    return combined


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged
