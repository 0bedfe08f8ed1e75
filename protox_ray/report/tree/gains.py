"""The controllers of linear leaves, as tables of gains."""

from typing import Any

import numpy as np

from protox_ray.envs.observations.nearest import inputs_read
from protox_ray.report.common.action_table import part_names
from protox_ray.report.common.wording import NAME_LENGTH, shortened
from protox_ray.report.tree.diagram import leaf_numbers
from protox_ray.report.tree.limbs import BODY, limbs_of
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import notes


def gains_of(named: NamedTree, states: np.ndarray) -> dict[str, Any] | None:
    """What `gains.js` shows. None, unless the leaves are linear.

    Each of the `leaves` has a row for each of the `features` that any leaf reads, and then one of
    offsets. `spreads` are those features' standard deviations in `states`. For a robot, `groups`
    has each feature's limb, and `limbs` each action's.
    """
    tree, kind = named.tree, named.tree.kind
    controllers = kind.controllers(tree.values[list(leaf_numbers(named))])
    if not controllers.size:
        return None
    has_gain = np.asarray(controllers[..., :-1].any(axis=(0, 1)))
    read = np.flatnonzero(has_gain).tolist()
    limbs = limbs_of(kind.actions.names, [feature.name for feature in named.features])
    if limbs:
        order = [*dict.fromkeys([*limbs.actions, BODY])]
        read.sort(key=lambda column: order.index(limbs.features[column]))
    return {
        "groups": limbs and [limbs.features[column] for column in read],
        "limbs": limbs and limbs.actions,
        "actions": part_names(kind.actions),
        "features": [shortened(named.features[column].name, NAME_LENGTH) for column in read],
        "unread": int((~inputs_read(named.features, has_gain)).sum()),
        "notes": notes(named),
        "spreads": [float(f"{spread:.3g}") for spread in states[:, read].std(axis=0)],
        "leaves": controllers[..., [*read, -1]].transpose(0, 2, 1).tolist(),
    }
