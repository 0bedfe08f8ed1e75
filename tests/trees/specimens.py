"""A tree of every kind of leaf, action and mask, with states and masks to try it on."""

from dataclasses import replace

import numpy as np

from protox_ray.envs.actions import Choice, Choices, Quantities
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.envs.spec import Preprocessing
from protox_ray.trees.export import to_python
from protox_ray.trees.model.leaves import LinearLeaves, leaves_for
from protox_ray.trees.model.named import NamedTree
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
    named = NamedTree(tree, features, np.ones(len(tree)), Preprocessing())
    return NamedTree.loads(named.dumps(), kind)


def masks_for(named, count):
    """Random flags, so that some masks allow nothing. None for a tree that takes none."""
    if not named.masked:
        return None
    return np.random.default_rng(1).random((count, named.actions.mask_size)) < 0.5


def policy_py(named):
    module = {}
    exec(to_python(named), module)
    return module["act"]
