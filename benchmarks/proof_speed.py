"""How long a proof takes for an oblique tree of 1,024 leaves, on 28 features.

The rule's own test is nowhere in the tree, and every second leaf takes the forbidden action. So
each of those needs a linear programme, which is the slowest kind of true rule.
"""

import time

import numpy as np
from gymnasium import spaces

from protox_ray.envs.actions import Choice
from protox_ray.envs.observations.spaces import features_of
from protox_ray.requirements import Names, read_rule
from protox_ray.trees.model.leaves import ChoiceLeaves
from protox_ray.trees.model.tree import LEAF, Tree
from protox_ray.trees.proof import prove

DEPTH, WIDTH = 10, 28


def guarded_tree(rng: np.random.Generator) -> Tree:
    """Each last split is `x[0] + x[1] + noise > 0.6`, which needs `x[0] + x[1] > 0.3`."""
    splits = 2**DEPTH - 1
    nodes = np.arange(2 * splits + 1)
    weights, thresholds = rng.normal(size=(len(nodes), WIDTH)), rng.normal(size=len(nodes)) / 4
    last = nodes[splits // 2 : splits]
    weights[last] = rng.uniform(-0.01, 0.01, (len(last), WIDTH))
    weights[last, :2], thresholds[last] = 1, 0.6
    children = np.where(nodes[:, None] < splits, 2 * nodes[:, None] + [1, 2], LEAF)
    values = (1.0 - nodes % 2)[:, None]
    return Tree(weights, thresholds, children, values, ChoiceLeaves(Choice.among([0, 1])))


if __name__ == "__main__":
    tree = guarded_tree(np.random.default_rng(0))
    names = Names(features_of(spaces.Box(-1, 1, (WIDTH,))), tree.kind.actions)
    rule = read_rule("never x[0] + x[1] < 0.2 and action == 1", names)
    for errors in ({}, {"x[0]": 0.03}):
        started = time.process_time()
        status = prove(tree, rule, names, errors).status
        seconds = time.process_time() - started
        print(f"{len(tree.leaves)} leaves, {errors}: {status}, {seconds:.1f} CPU s")
