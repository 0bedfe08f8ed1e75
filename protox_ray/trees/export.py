"""A tree as `policy.py`: plain Python that acts exactly as the tree does."""

import keyword
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from protox_ray.envs.spaces import Feature
from protox_ray.trees.digits import number
from protox_ray.trees.rules import linear_sum, outcome, percent

if TYPE_CHECKING:
    from protox_ray.trees.named import NamedTree

_RESERVED = {"observation", "float", "act"}


def to_python(named: "NamedTree") -> str:
    """The module's source. Users' names enter it as identifiers that we make, or as literals."""
    variables = _identifiers(named.features)
    used = set(named.used_features)
    lines = ['"""A decision tree, written by protox-ray."""', "", "", "def act(observation):"]
    if named.preprocessing.stack > 1:
        lines.append(
            f"    # Takes the last {named.preprocessing.stack} observations, joined oldest first."
        )
    for feature, variable in zip(named.features, variables, strict=True):
        if feature in used:
            lines.append(f"    {variable} = float({_accessor(feature)})")
    return "\n".join([*lines, *_body(named, variables, 0, "    ")]) + "\n"


def _body(named: "NamedTree", variables: list[str], node: int, indent: str) -> Iterator[str]:
    tree = named.tree
    if tree.is_leaf(node):
        note = f"{outcome(named, node)!a}, {percent(named.shares[node])} of visits"
        yield f"{indent}return {named.action_at(node)!r}  # {note}"
        return
    below, above = tree.children[node]
    terms = list(zip(tree.weights[node], variables, strict=True))
    yield f"{indent}if {linear_sum(terms, ' * ')} > {number(tree.thresholds[node])}:"
    yield from _body(named, variables, above, indent + "    ")
    yield from _body(named, variables, below, indent)


def _accessor(feature: Feature) -> str:
    value = "observation" + "".join(f"[{key!a}]" for key in feature.path)
    return value if feature.equals is None else f"{value} == {feature.equals}"


def _identifiers(features: Sequence[Feature]) -> list[str]:
    taken: list[str] = []
    for index, feature in enumerate(features):
        name = re.sub(r"[^A-Za-z0-9]+", "_", feature.name).strip("_")[:40]
        name = name if name.isidentifier() else f"x{index}"
        while keyword.iskeyword(name) or name in _RESERVED or name in taken:
            name += "_"
        taken.append(name)
    return taken
