"""A tree as `policy.py`, whose `act` takes an observation as the environment gives it."""

import keyword
from collections.abc import Iterator, Sequence

from protox_ray.envs.atari.objects import RAM_BYTES
from protox_ray.envs.observations.nearest import NearestFeature
from protox_ray.trees.export.inputs import argument, expression, notes, steps_kept
from protox_ray.trees.export.leaves import flag_values
from protox_ray.trees.export.source import Source, slug
from protox_ray.trees.model.digits import number
from protox_ray.trees.model.named import NamedTree

_FLAGS = '''

def _flags(mask):
    """From a flat mask, or one for each part of the action."""
    if mask is None:
        raise ValueError("this tree needs the mask; a mask of ones allows every action")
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

_NEAREST = """

def protox_feature_{column}({given}):
    # {name}. Of rows that tie, the least number is taken.
    best = value = infinity = float("inf")
    for row in [{rows}]:
        if ({absent}) or not ({passes}):
            continue
        key = {key}
        number = {number}
        if key < best:
            best, value = key, infinity
        if key == best and number < value:
            value = number
    return value if best < infinity else {otherwise}"""

_MEMORY = '''
from copy import deepcopy

_earlier = []


def reset():
    """Call this before each episode."""
    _earlier.clear()'''

_CALLED_FOR_VIEWS = ("int", "len", "set", "hasattr", "deepcopy", "ValueError")

# Python's compiler runs out of recursion on a chain of about 3,000 additions.
_LONGEST_CHAIN = 2000


def to_python(named: NamedTree) -> str:
    return _Python(named).text()


class _Python(Source):
    comment = "#"
    helpers = {"_flags": _FLAGS, "_first_allowed": _FIRST_ALLOWED, "_add_up": _ADD_UP}
    bounding = "max", "min"
    nearest_loop = _NEAREST

    def identifiers(self, names: Sequence[str]) -> list[str]:
        reserved = {"observation", "float", "act", *["mask"] * self.named.masked}
        reserved |= {argument(self.named), *_CALLED_FOR_VIEWS * self._has_own_inputs}
        reserved |= {*self.bounding * self.named.tree.kind.reads_state}
        reserved |= {f"protox_feature_{column}" for column in range(len(names))}
        taken: dict[str, None] = {}
        for column, name in enumerate(map(slug, names)):
            name = name if name.isidentifier() else f"x{column}"
            while keyword.iskeyword(name) or name in reserved or name in taken:
                name += "_"
            taken[name] = None
        return list(taken)

    @property
    def _has_own_inputs(self) -> bool:
        return self.named.preprocessing != self.named.preprocessing.unviewed

    def added(self, terms: list[tuple[float, str]]) -> str:
        if len(terms) <= _LONGEST_CHAIN:
            return super().added(terms)
        products = (f"{number(weight)} * {variable}" for weight, variable in terms)
        return self.call("_add_up", f"[{', '.join(products)}]")

    def clipped(self, total: str, low: float | None, high: float | None) -> str:
        """A whole number alone would be given as an int."""
        return super().clipped(total + ".0" * total.lstrip("-").isdigit(), low, high)

    @property
    def given(self) -> str:
        return argument(self.named)

    def input(self, place: int | str) -> str:
        return f"float({expression(self.named, int(place))})"

    def rows(self, feature: NearestFeature) -> str:
        paths = (self.named.features[start].path[:-1] for start in feature.row.rows)
        return ", ".join(self.given + "".join(f"[{key!a}]" for key in path) for path in paths)

    def cell(self, column: int) -> str:
        return f"float(row[{column}])"

    def every(self, tests: list[str]) -> str:
        return " and ".join(tests)

    def branch(self, test: str) -> list[str]:
        return [f"if {test}:"]

    def first_allowed(self, ranking: list[int]) -> str:
        return self.call("_first_allowed", "mask", ranking)

    def returning(self, parts: list[str]) -> list[str]:
        return self.giving(parts)

    def file(self, body: list[str]) -> list[str]:
        lines = ['"""A decision tree, written by protox-ray."""']
        if steps_kept(self.named):
            lines += _MEMORY.splitlines() + [""] * self.named.masked
        if self.named.masked:
            values = flag_values(self.named.actions)
            lines += ["", "# The value that each flag of a mask allows.", f"_VALUES = {values}"]
        return [*lines, "", "", *self._opening(), *body, *self.called_helpers()]

    def _opening(self) -> Iterator[str]:
        named, stack = self.named, self.named.preprocessing.stack
        given, kept = argument(named), steps_kept(named)
        mask = ", mask=None" if named.mask_columns else ", mask" * named.masked
        yield f"def act({given}{mask}):"
        yield from (f"    # {line}" for line in notes(named))
        yield from self._guard()
        if stack > 1:
            yield f"    # Takes the last {stack} observations, joined oldest first."
        if named.mask_columns:
            key = named.features[named.mask_columns[0]].path[0]
            yield f"    mask = {given}[{key!a}] if mask is None else mask"
        if named.masked:
            yield f"    mask = {self.call('_flags', 'mask')}"
        if kept:
            yield f"    _earlier[:] = _earlier or [deepcopy({given})] * {kept}"
        for column, variable in self.variables_read():
            yield f"    {variable} = {self.value(column)}"
        if kept:
            yield f"    _earlier[:] = [deepcopy({given}), *_earlier[:-1]]"

    def _guard(self) -> Iterator[str]:
        """Given the observation in place of a view, it might run, and misread it."""
        if argument(self.named) == "ram":
            yield f"    if len(ram) != {RAM_BYTES}:"
            yield '        raise ValueError("this tree reads the RAM, and not the observation")'
        elif argument(self.named) == "view":
            keys = list(dict.fromkeys(feature.path[0] for feature in self.named.present_features))
            yield f"    if not hasattr(view, 'keys') or view.keys() != set({keys!a}):"
            yield '        raise ValueError("this tree reads its view, and not the observation")'
