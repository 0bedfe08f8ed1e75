"""A split on a category reads as words, which are exactly its test."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from protox_ray.envs.observations.spaces import features_of, renamed
from protox_ray.trees.model.rules import condition, explain_state
from tests.toys import named, stump

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
SHOP = spaces.Dict(
    doors=spaces.MultiBinary(2),
    gear=spaces.Discrete(2, start=1),
    promo=spaces.Discrete(2),
    stock=spaces.Box(0, 9, (1,)),
    weekday=spaces.Discrete(7),
)
PLAIN = [feature.name for feature in features_of(SHOP)]
NAMES = [*PLAIN[:-7], *(f"weekday={day}" for day in DAYS)]


def split(weights, threshold, names=NAMES):
    assert weights.keys() <= set(names)
    tree = named(stump([weights.get(n, 0) for n in names], threshold, 0, 1), names, ["a", "b"])
    return replace(tree, features=renamed(features_of(SHOP), names))


@pytest.mark.parametrize(
    ("weights", "threshold", "rule"),
    [
        ({"weekday=Sat": 1, "weekday=Sun": 0.7}, 0.5, "weekday in {Sat, Sun}"),
        ({"weekday=Sat": 1, "weekday=Sun": 0.5}, 0.5, "weekday is Sat"),
        ({"weekday=Sat": -1}, -0.5, "weekday is not Sat"),
        ({f"weekday={day}": 1 for day in DAYS[:5]}, 0, "weekday not in {Sat, Sun}"),
        ({"promo=1": 0.0402}, 0.02, "promo"),
        ({"promo=0": 1}, 0.5, "not promo"),
        ({"promo=0": -1}, -0.5, "promo"),
        ({"promo=1": 1}, 1, "never"),
        ({"promo=1": 1}, -1, "always"),
        ({"gear=1": 1}, 0.5, "gear is 1"),
        ({"doors[1]": 3}, 2, "doors[1]"),
        ({"doors[1]": -3}, -2, "not doors[1]"),
        ({"doors[0]": 1, "doors[1]": 1}, 1, "[doors[0]] + [doors[1]] > 1"),
        (
            {"stock": 1, "promo=1": -5, "weekday=Sun": 2},
            4,
            "stock - 5·[promo] + 2·[weekday is Sun] > 4",
        ),
    ],
)
def test_categories_read_as_words(weights, threshold, rule):
    assert condition(split(weights, threshold), 0) == rule


def test_a_users_flat_names_stand_for_the_values():
    names = ["front", "back", "low", "high", "no promo", "promo", "stock", *DAYS]
    read = [condition(split({n: 1}, 0.5, names), 0) for n in ("back", "high", "no promo", "Sat")]
    assert read == ["back", "gear is high", "not promo", "weekday is Sat"]


@given(st.lists(st.integers(-2, 2), min_size=7, max_size=7).filter(any), st.integers(-2, 2))
def test_the_words_hold_on_exactly_the_days_that_go_above(weights, threshold):
    tree = split(dict(zip(NAMES[-7:], weights, strict=True)), threshold)
    words = {day: day for day in DAYS} | {"always": True, "never": False}
    for index, day in enumerate(DAYS):
        state = spaces.flatten(SHOP, SHOP.sample() | {"weekday": index})
        assert eval(condition(tree, 0), words | {"weekday": day}) == tree.act(state[None])[0]


@pytest.mark.parametrize(("name", "categorical"), [("weekday=Sat", True), ("stock", False)])
def test_an_explanation_tells_a_category_from_a_number(name, categorical):
    name = next(known for known in NAMES if known.startswith(name))
    (step,) = explain_state(split({name: 1}, 0.5), np.zeros(len(NAMES)))["path"]
    assert step.get("categorical", False) == categorical
