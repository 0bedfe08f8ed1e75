"""`policy.py` takes observations and masks as an environment gives them."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.observations.spaces import MAX_FEATURES, features_of, plain_features
from protox_ray.trees.export import to_python
from protox_ray.trees.model.rules import rules
from tests.toys import named, stump
from tests.trees.specimens import masks_for, policy_py, specimen

STATES = np.random.default_rng(2).normal(size=(300, 6))


def test_without_masks_it_is_one_plain_function():
    tree = named(stump([-0.01, 0, 1], 0, 0, 1), ["cart position", "idle", "mask"], ["a", "b"])
    assert to_python(tree).splitlines(keepends=True) == [
        '"""A decision tree, written by protox-ray."""\n',
        "\n",
        "\n",
        "def act(observation):\n",
        "    cart_position = float(observation[0])\n",
        "    mask = float(observation[2])\n",
        "    if mask - 0.01 * cart_position > 0:\n",
        "        return 1  # 'b', 50% of visits\n",
        "    return 0  # 'a', 50% of visits\n",
    ]


@pytest.mark.parametrize("kind", ["choices", "ranked choices"])
def test_an_action_of_parts_is_a_list_of_ints(kind):
    tree = specimen(kind)
    action = policy_py(tree)(STATES[0], *[np.ones(9)] * tree.masked)
    assert type(action) is list
    assert [type(part) for part in action] == [int] * 3


@pytest.mark.parametrize("kind", ["ranked choice", "ranked choices"])
def test_no_form_of_a_mask_gets_an_illegal_action(kind):
    tree = specimen(kind)
    act, masks = policy_py(tree), masks_for(tree, len(STATES))
    possible = np.all([flags.any(axis=1) for _, flags in tree.actions.by_part(masks)], axis=0)

    def in_parts(mask):
        return tuple(flags.astype(np.int8) for _, flags in tree.actions.by_part(mask))

    for form in (np.asarray, np.ndarray.tolist, in_parts):
        acted = np.array([act(s, form(mask)) for s, mask in zip(STATES, masks, strict=True)])
        assert np.array_equal(acted, tree.act(STATES, masks))
        assert tree.actions.allowed(acted, masks)[possible].all()


def test_a_mask_may_be_neither_left_out_nor_cut_short():
    tree = specimen("ranked choice")
    act = policy_py(tree)
    with pytest.raises(TypeError, match="mask"):
        act(STATES[0])
    with pytest.raises(ValueError, match="needs the mask"):
        act(STATES[0], None)
    with pytest.raises(ValueError, match="has 3 flags, and needs 4"):
        act(STATES[0], [1, 1, 1])


def test_a_mask_in_the_observation_binds_without_being_passed():
    space = spaces.Dict(action_mask=spaces.Box(0, 1, (4,)), seen=spaces.Box(-9, 9, (2,)))
    tree = replace(specimen("ranked choice"), features=features_of(space))
    for mask, only in zip(np.eye(4), tree.actions.values, strict=True):
        assert policy_py(tree)({"action_mask": mask, "seen": [0.5, 1]}) == only
        assert tree.act(np.array([[*mask, 0.5, 1]])) == [only]


def test_a_split_may_read_every_feature_that_the_limit_allows():
    rng = np.random.default_rng(3)
    names = [f"f{column}" for column in range(MAX_FEATURES)]
    tree = named(stump(rng.normal(size=MAX_FEATURES), 0, 0, 1), names, ["a", "b"])
    states = rng.normal(size=(20, MAX_FEATURES))
    assert list(map(policy_py(tree), states)) == tree.act(states).tolist()


def test_a_feature_may_be_called_mask():
    tree = replace(specimen("ranked choice"), features=plain_features(["mask", *"abcde"]))
    assert policy_py(tree)(STATES[0], [0, 0, 1, 0]) == 3


def test_the_rules_say_what_follows_a_leafs_listed_choices():
    tree = specimen("ranked choice", depth=0)
    tree.tree.values[0] = [3, -1, 2, 7]
    first, last = rules(tree)
    assert first == "always → action 3"
    assert "lowest-numbered allowed one" in last
    assert policy_py(tree)(STATES[0], [0, 1, 0, 1]) == 2
