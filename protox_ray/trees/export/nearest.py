"""The features of a list of objects, as each export works them out from the state."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from protox_ray.envs.observations.nearest import NearestFeature

if TYPE_CHECKING:  # `onnx` is an extra
    from protox_ray.trees.export.onnx_graph import Graph


class Language(Protocol):
    """What such a feature asks of the writer of source code."""

    def cell(self, column: int) -> str: ...
    def input(self, place: int) -> str: ...
    def square(self, value: str) -> str: ...
    def every(self, tests: list[str]) -> str: ...


def loop_parts(feature: NearestFeature, source: Language) -> dict[str, str]:
    """Expressions on one row, for a language's loop over them. None has a `<`, for JavaScript."""
    row, origins = feature.row, dict(feature.row.origins)

    def reading(column: int) -> str:
        cell = source.cell(column)
        return f"({cell} - {source.input(origins[column])})" if column in origins else cell

    key = "-" * (row.order == "most") + reading(row.by[0])
    if row.order == "nearest":
        key = " + ".join(source.square(reading(column)) for column in row.by)
    tests = [f"{reading(c)} > {low!r}" for c, low, _ in row.tests if low is not None]
    tests += [f"{high!r} > {reading(c)}" for c, _, high in row.tests if high is not None]
    return {
        "name": ascii(feature.name),
        "absent": source.every([f"{source.cell(c)} == {v!r}" for c, v in row.absent] or ["0"]),
        "passes": source.every(tests or ["1"]),
        "key": key,
        "number": "key" if feature.column is None else reading(feature.column),
        "otherwise": repr(feature.otherwise),
    }


def operations(feature: NearestFeature, graph: "Graph") -> str:
    """Its tensor (batch, 1), as `with_nearest` works it out."""
    row, origins, apply = feature.row, dict(feature.row.origins), graph.apply
    infinity = np.array(np.inf)

    def cells(column: int) -> str:
        return apply("Gather", "state", np.add(row.rows, column), axis=1)

    def readings(column: int) -> str:
        if column not in origins:
            return cells(column)
        origin = apply("Gather", "state", np.array([origins[column]]), axis=1)
        return apply("Sub", cells(column), origin)

    def least(values: str, tests: list[str]) -> tuple[str, str]:
        passes = graph.fold("And", [*tests, apply("Less", values, infinity)])
        kept = apply("Where", passes, values, infinity)
        return kept, apply("ReduceMin", kept, axes=[1])

    keys = apply("Neg", readings(row.by[0])) if row.order == "most" else readings(row.by[0])
    if row.order == "nearest":
        keys = graph.fold("Add", [apply("Mul", *[readings(column)] * 2) for column in row.by])
    tests = []
    for column, low, high in row.tests:
        if low is not None:
            tests.append(apply("Greater", readings(column), graph.below(low)))
        if high is not None:
            tests.append(apply("Greater", apply("Neg", readings(column)), graph.below(-high)))
    if blank := [apply("Equal", cells(column), np.array(value)) for column, value in row.absent]:
        tests.append(apply("Not", graph.fold("And", blank)))
    keys, best = least(keys, tests)
    values = keys if feature.column is None else readings(feature.column)
    _, value = least(values, [apply("Equal", keys, best)])
    return apply("Where", apply("Less", best, infinity), value, np.array(feature.otherwise))
