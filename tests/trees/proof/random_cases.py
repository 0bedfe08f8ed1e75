"""Random trees and rules, and what Z3 says of them.

The numbers come from a coarse grid, so that borders meet and coincide all the time. Z3 is given
the rule's text through Python's own operators, and shares no code with the prover.
"""

import ast
import operator
import random
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import z3
from gymnasium import spaces

from protox_ray.envs.actions import Choice, Choices, Quantities
from protox_ray.envs.observations.spaces import features_of
from protox_ray.envs.spec import Preprocessing
from protox_ray.requirements import Names
from protox_ray.trees.model.leaves import ChoiceLeaves, ConstantLeaves, LinearLeaves, RankedLeaves
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import LEAF, Split, Tree, joined

KINDS = ("choice", "choices", "masked", "constant", "linear")
ONE = Choice(names=("stay", "left", "right"), values=(0, 1, 2))
TWO = Choices(names=("u", "v"), options=((0, 1), (0, 1, 2)))
PUSHES = Quantities(names=("u", "v"), low=(-1, None), high=(1, 2))


class Case(NamedTuple):
    space: spaces.Dict
    names: Names
    tree: Tree
    rule: str
    errors: dict[str, float]

    @property
    def named(self):
        return NamedTree(self.tree, self.names.features, np.ones(len(self.tree)), Preprocessing())


def leaf(kind, row, width):
    values = np.array([row], float).reshape(1, -1)
    return Tree(np.zeros((1, width)), np.zeros(1), np.full((1, 2), LEAF), values, kind)


def random_case(seed, kind=None):
    rng = random.Random(seed)
    kind, dtype = kind or rng.choice(KINDS), rng.choice([np.float32, np.float64])
    reach = rng.choice([2, np.inf])
    space = spaces.Dict(
        day=spaces.Discrete(3),
        n=spaces.Box(-2, 3, (), np.int64),
        x=spaces.Box(-2, 2, (), dtype),
        y=spaces.Box(-reach, reach, (), dtype),
        z=spaces.Box(0, 1, (), dtype),
    )
    features = features_of(space)
    leaves = {
        "choice": ChoiceLeaves(ONE),
        "choices": ChoiceLeaves(TWO),
        "masked": RankedLeaves(rng.choice([ONE, TWO])),
        "constant": ConstantLeaves(PUSHES),
        "linear": LinearLeaves(PUSHES, len(features)),
    }[kind]
    names = Names(features, leaves.actions, frozenset({4, 5, 6} if dtype is np.float32 else ()))
    sums = [_weights(rng) for _ in range(3)]
    tree = _tree(rng, leaves, sums, rng.randint(1, 3))
    errors = {rng.choice("xy"): rng.choice([0.25, 0.5])} if rng.random() < 0.25 else {}
    return Case(space, names, tree, _rule(rng, tree, sums, features), errors)


def _weights(rng):
    weights = np.zeros(7)
    for column in rng.sample([0, 2, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6], rng.choice([1, 1, 2, 2, 3])):
        weights[column] = rng.choice([1, 1, 1, -1, 2, -2, 0.5, 3])
    return weights


def _half(rng):
    return rng.randint(-2, 2) / 2


def _tree(rng, kind, sums, depth):
    if depth and rng.random() < 0.9:
        split = Split(rng.choice([*sums, _weights(rng)]), _half(rng))
        return joined(split, *(_tree(rng, kind, sums, depth - 1) for _ in range(2)))
    if isinstance(kind, RankedLeaves):
        orders = [rng.sample(part.values, rng.randint(1, len(part))) for part in kind.actions.parts]
        pairs = zip(orders, kind.actions.parts, strict=True)
        row = [value for order, part in pairs for value in (order + order[:1] * 2)[: len(part)]]
    elif isinstance(kind, ChoiceLeaves):
        row = [rng.choice(part.values) for part in kind.actions.parts]
    elif isinstance(kind, ConstantLeaves):
        row = [_half(rng), _half(rng)]
    else:
        row = [[*rng.choice([*sums, np.zeros(7)]), _half(rng)] for _ in range(2)]
    return leaf(kind, row, 7)


def _rule(rng, tree, sums, features):
    def written(weights):
        return " + ".join(f"{w} * {_name(f)}" for w, f in zip(weights, features, strict=True) if w)

    def order():
        return rng.choice(["<", "<=", ">", ">=", "<", "<=", ">", ">=", "==", "!="])

    def on_state():
        if len(tree.splits) and rng.random() < 0.6:
            node, scale = rng.choice(tree.splits[:2].tolist()), rng.choice([1, 1, 1, -2, 3])
            return (
                f"{written(tree.weights[node] * scale)} {order()} {tree.thresholds[node] * scale}"
            )
        term = rng.choice(["x", "y", "n", "abs(x)", "abs(x - y) - z", written(rng.choice(sums))])
        return rng.choice([f"{term} {order()} {_half(rng)}"] * 5 + ["day == 1", "day > n"])

    def on_action():
        if isinstance(tree.kind.actions, Choice):
            return f"action {rng.choice(['==', '==', '==', '!='])} {rng.randrange(3)}"
        if isinstance(tree.kind.actions, Choices):
            return rng.choice(["u == 1", "v == 2", "u + v > 1", "u == 0 and v != 1", "v > n"])
        term = rng.choice(["u", "u", "v", "abs(u)", "u + v", "u - x", "abs(u) + abs(v)"])
        return f"{term} {order()} {_half(rng) * rng.choice([1, 2])}"

    form = rng.choice(
        [
            "never {} and {action}",
            "never {} and {} and {action}",
            "never {} and {} and {} and {action}",
            "never ({} or {}) and not {} and {action}",
            "always {} or {} or not ({action})",
        ]
    )
    return form.format(on_state(), on_state(), on_state(), action=on_action())


def _name(feature):
    return f"`{feature.name}`" if "=" in feature.name else feature.name


def z3_finds_a_breach(case):
    solver, true = z3.Solver(), {}
    for feature in case.names.features:
        whole = feature.whole or feature.equals is not None
        value = true[feature.name] = (
            z3.ToReal(z3.Int(feature.name)) if whole else z3.Real(feature.name)
        )
        low, high = (0, 1) if feature.equals is not None else (feature.low, feature.high)
        solver.add([] if low is None else [value >= _exact(low), value <= _exact(high)])
    days = [true[f"day={day}"] for day in range(3)]
    solver.add(sum(days) == 1)
    read = true | {name: z3.Real(f"read {name}") for name in case.errors}
    solver.add([z3.Abs(read[name] - true[name]) <= _exact(e) for name, e in case.errors.items()])
    action = _action(case.tree, 0, list(read.values()), solver)
    known = {name.replace("=", ""): value for name, value in true.items()}
    known |= {"day": days[1] + 2 * days[2], "action": action[0], "u": action[0], "v": action[-1]}
    kind, text = case.rule.replace("`day=", "day").replace("`", "").split(" ", 1)
    condition = _translated(ast.parse(text, mode="eval").body, known)
    solver.add(condition if kind == "never" else z3.Not(condition))
    verdict = solver.check()
    assert verdict != z3.unknown
    return verdict == z3.sat


def _exact(number):
    return z3.RealVal(Fraction(float(number)))


def _dot(weights, state):
    return sum((_exact(w) * x for w, x in zip(weights, state, strict=True) if w), _exact(0))


def _action(tree, node, state, solver):
    kind, row = tree.kind, tree.values[node]
    if not tree.is_leaf(node):
        test = _dot(tree.weights[node], state) > _exact(tree.thresholds[node])
        below, above = (_action(tree, child, state, solver) for child in tree.children[node])
        return [z3.If(test, a, b) for a, b in zip(above, below, strict=True)]
    if isinstance(kind, LinearLeaves):
        u, v = (_dot(line[:-1], state) + _exact(line[-1]) for line in row.reshape(2, -1))
        return [z3.If(u > 1, 1, z3.If(u < -1, -1, u)), z3.If(v > 2, 2, v)]
    if not isinstance(kind, RankedLeaves):
        return [_exact(value) for value in row]
    parts = []
    for index, (part, ranking) in enumerate(kind.actions.by_part(row)):
        allowed = {value: z3.Bool(f"allowed {index} {value}") for value in part.values}
        solver.add(z3.Or(*allowed.values()))
        chosen = _exact(ranking[0])
        for value in ranking[::-1]:
            chosen = z3.If(allowed[value], _exact(value), chosen)
        parts.append(chosen)
    return parts


_OPERATORS = {
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.USub: operator.neg},
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.And: z3.And, ast.Or: z3.Or, ast.Not: z3.Not},
}


def _translated(node, known):
    match node:
        case ast.Name(name):
            return known[name]
        case ast.Constant(value):
            return _exact(value)
        case ast.Call(_, [inner]):
            return z3.Abs(_translated(inner, known))
        case ast.BoolOp(op, parts):
            pass
        case ast.UnaryOp(op, inner):
            parts = [inner]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            parts = [left, right]
    return _OPERATORS[type(op)](*(_translated(part, known) for part in parts))
