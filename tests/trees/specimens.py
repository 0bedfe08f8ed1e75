"""A tree of every kind of leaf, action and mask, with states and masks to try it on."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from protox_ray.envs.actions import Choice, Choices, Quantities
from protox_ray.envs.observations.nearest import NearestFeature, RowChoice
from protox_ray.envs.observations.spaces import features_of, plain_features
from protox_ray.envs.spec import Preprocessing
from protox_ray.trees.export import to_python
from protox_ray.trees.model.leaves import LinearLeaves, leaves_for
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import Tree
from tests.toys import random_tree

ONE_CHOICE = Choice.among([-1, 2, 3, 7])
THREE_CHOICES = Choices.among([(0, 1, 2), (0, 1), (4, 5, 6, 9)])
KINDS = {
    "choice": leaves_for(ONE_CHOICE),
    "choices": leaves_for(THREE_CHOICES),
    "ranked choice": leaves_for(ONE_CHOICE, masked=True),
    "ranked choices": leaves_for(THREE_CHOICES, masked=True),
    "quantity": leaves_for(Quantities.unbounded(1)),
    "quantities": leaves_for(Quantities.unbounded(2)),
    "linear": LinearLeaves(
        Quantities.unbounded(3).replace(low=[-1, None, None], high=[0.5, 2, None]), features=6
    ),
}


def specimen(kind, depth=4, width=6):
    """A tree as it comes from its file. Some weights are 0 or ±1, and some branches end early."""
    rng, leaves = np.random.default_rng(0), KINDS[kind]
    tree = random_tree(rng, depth, width)
    special = rng.random(tree.weights.shape) < 0.4
    tree.weights[special] = rng.choice([0, 0, 1, -1], special.sum())
    tree.children[5::7] = -1
    if leaves.actions.discrete:
        draw = rng.permutation if "ranked" in kind else lambda values: rng.choice(values, 1)
        rows = [np.hstack([draw(p.values) for p in leaves.actions.parts]) for _ in tree.children]
    else:
        rows = rng.normal(size=(len(tree), leaves.width))
    if kind == "linear":
        special = rng.random(rows.shape) < 0.6
        rows[special] = rng.choice([0, 0, 0, 1, -1], special.sum())
    tree = replace(tree, values=np.array(rows, float), kind=leaves)
    features = plain_features([f"sensor {column}" for column in range(width)])
    spreads = tuple(rng.uniform(0.5, 2, width))
    named = NamedTree(tree, features, np.ones(len(tree)), Preprocessing(), spreads=spreads)
    return NamedTree.loads(named.dumps(), kind)


def list_specimen(count=3000):
    """A leaf that adds up features of every kind, and states with ties, padding and no readings."""
    rows = RowChoice(rows=(3, 6, 9, 12), width=3)
    choices = (
        (rows.replace(by=[1], tests=[(1, 0, None), (2, -0.3, 0.3)], absent=[(0, 0)]), 1),
        (rows.replace(by=[1, 2], origins=[(1, 1), (2, 2)], absent=[(0, 0), (1, 0)]), None),
        (rows.replace(by=[1], order="most", tests=[(1, None, 0)], origins=[(2, 2)]), 2),
        (rows.replace(by=[2], order="least"), 1),
    )
    nearest = (
        NearestFeature(name=f"<{i}\n*/", path=(i,), row=row, column=column, otherwise=-7.5)
        for i, (row, column) in enumerate(choices)
    )
    features = (*features_of(spaces.Box(-1, 1, (5, 3))), *nearest)
    kind = LinearLeaves(Quantities.unbounded(1), len(features))
    leaf = np.array([[*[0] * 15, 1, 0.37, 11, 101, 0]], float)
    tree = Tree(np.zeros((1, len(features))), np.zeros(1), np.full((1, 2), -1), leaf, kind)
    named = NamedTree(tree, features, np.ones(1), Preprocessing())
    rng = np.random.default_rng(0)
    states = rng.integers(-4, 5, (count, 15)) / 10
    states[:, 4:6][rng.random(count) < 0.1] = rng.choice([np.nan, np.inf])
    return NamedTree.loads(named.dumps(), "lists"), states


def masks_for(named, count):
    """Random flags, so that some masks allow nothing. None for a tree that takes none."""
    if not named.masked:
        return None
    return np.random.default_rng(1).random((count, named.actions.mask_size)) < 0.5


def policy_py(named):
    module = {}
    exec(to_python(named), module)
    return module["act"]
