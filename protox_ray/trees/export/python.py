"""A tree as `policy.py`, whose `act` takes an observation as the environment gives it."""

import keyword
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from protox_ray.envs.spaces import Feature
from protox_ray.trees.digits import number
from protox_ray.trees.export.leaves import flag_values
from protox_ray.trees.export.source import Source, slug

if TYPE_CHECKING:
    from protox_ray.trees.named import NamedTree

_FLAGS = '''

def _flags(mask):
    """From a flat mask, one for each part of the action, or None, which allows everything."""
    if mask is None:
        return [True] * len(_VALUES)
    flags = [flag for part in mask for flag in (part if hasattr(part, "__len__") else [part])]
    if len(flags) != len(_VALUES):
        raise ValueError(f"the mask has {len(flags)} flags, and needs {len(_VALUES)}")
    return flags'''

_FIRST_ALLOWED = '''

def _first_allowed(mask, ranking):
    """A ranking lists flags, best first. Where the mask allows nothing, the best is taken."""
    return _VALUES[next((flag for flag in ranking if mask[flag]), ranking[0])]'''

_ADD_UP = '''

def _add_up(terms):
    """From left to right, rounding each time. The built-in `sum` rounds otherwise."""
    total = 0.0
    for term in terms:
        total += term
    return total'''

# Python's compiler runs out of recursion on a chain of about 3,000 additions.
_LONGEST_CHAIN = 2000


def to_python(named: "NamedTree") -> str:
    return _Python(named).text()


class _Python(Source):
    comment = "#"
    helpers = {"_flags": _FLAGS, "_first_allowed": _FIRST_ALLOWED, "_add_up": _ADD_UP}

    def identifiers(self, names: Sequence[str]) -> list[str]:
        reserved = {"observation", "float", "act", *["mask"] * self.named.masked}
        taken: dict[str, None] = {}
        for column, name in enumerate(map(slug, names)):
            name = name if name.isidentifier() else f"x{column}"
            while keyword.iskeyword(name) or name in reserved or name in taken:
                name += "_"
            taken[name] = None
        return list(taken)

    def added(self, terms: list[tuple[float, str]]) -> str:
        if len(terms) <= _LONGEST_CHAIN:
            return super().added(terms)
        products = (f"{number(weight)} * {variable}" for weight, variable in terms)
        return self.call("_add_up", f"[{', '.join(products)}]")

    def branch(self, test: str) -> list[str]:
        return [f"if {test}:"]

    def first_allowed(self, ranking: list[int]) -> str:
        return self.call("_first_allowed", "mask", ranking)

    def returning(self, parts: list[str]) -> list[str]:
        return [f"return {self.whole(parts)}"]

    def file(self, body: list[str]) -> list[str]:
        lines = ['"""A decision tree, written by protox-ray."""']
        if self.named.masked:
            values = flag_values(self.named.actions)
            lines += ["", "# The value that each flag of a mask allows.", f"_VALUES = {values}"]
        return [*lines, "", "", *self._opening(), *body, *self.called_helpers()]

    def _opening(self) -> Iterator[str]:
        named, stack = self.named, self.named.preprocessing.stack
        yield "def act(observation, mask=None):" if named.masked else "def act(observation):"
        if stack > 1:
            yield f"    # Takes the last {stack} observations, joined oldest first."
        if named.mask_columns:
            key = named.features[named.mask_columns[0]].path[0]
            yield f"    mask = observation[{key!a}] if mask is None else mask"
        if named.masked:
            yield f"    mask = {self.call('_flags', 'mask')}"
        for column, variable in self.variables_read():
            yield f"    {variable} = float({accessor(named.features[column])})"


def accessor(feature: Feature) -> str:
    """The expression that gives a feature of `observation`."""
    value = "observation" + "".join(f"[{key!a}]" for key in feature.path)
    return value if feature.equals is None else f"{value} == {feature.equals!a}"
