"""Feature names by key, row and column."""

import pytest

from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import world


def names(sees, given):
    features = inspect_env(EnvSpec.parse(world(sees=sees) | {"feature_names": given})).features
    return " ".join(feature.name for feature in features)


@pytest.mark.parametrize(
    ("sees", "given", "expected"),
    [
        (
            "sorted dict",
            {"speed": ["east", "north"], "gear": ["low", "mid", "top"]},
            "gear=low gear=mid gear=top east north",
        ),
        ("sorted dict", {"speed": "v", "gear": "g"}, "g=0 g=1 g=2 v[0] v[1]"),
        ("sorted dict", {"speed": {1: "north"}}, "gear=0 gear=1 gear=2 speed[0] north"),
        ("nested", {"inner": {"speed": ["a", "b"]}}, "a b"),
        ("tuple", {0: "door", "1": ["a", "b"]}, "door=5 door=6 a b"),
        ("switches", {0: "fan", 1: ["a", "b", "c"]}, "fan=0 fan=1 x[1]=a x[1]=b x[1]=c"),
        (
            "masked dict",
            {"gears": ["front", "rear"], "action_mask": "may"},
            "may[0] may[1] may[2] front=0 front=1 rear=0 rear=1",
        ),
        (
            "matrix",
            {"rows": ["me", "car"], "columns": ["x", "y", "v"]},
            "me.x me.y me.v car.x car.y car.v",
        ),
        ("matrix", {"columns": ["a", "b", "c"]}, "x[0].a x[0].b x[0].c x[1].a x[1].b x[1].c"),
        ("matrix", {"rows": ["me", "car"]}, "me[0] me[1] me[2] car[0] car[1] car[2]"),
    ],
)
def test_names_land_on_the_parts_that_they_are_given_for(sees, given, expected):
    assert names(sees, given) == expected


@pytest.mark.parametrize(
    ("sees", "given", "message"),
    [
        ("dict", {"sped": "v"}, "the observation has no 'sped'. Did you mean 'speed'"),
        ("dict", {"speed": ["a"]}, "the part 'speed' needs 2 names"),
        ("dict", {"gear": ["a", "b"]}, "the part 'gear' has 3 values"),
        ("dict", {"speed": ["a", "a"]}, "two features the name 'a'"),
        ("dict", {"speed": [False, True]}, "can't be named False. Write a name in quotes"),
        ("nested", {"inner": ["a", "b"]}, "has the keys speed. Give names by key"),
        ("matrix", {"rows": ["a", "b", "c"]}, "has 2 rows"),
        ("matrix", {"rows": ["a", "b"], "cols": ["a"]}, "has rows and columns, and no 'cols'"),
        ("matrix", {"column": ["a", "b", "c"]}, "Did you mean 'columns'"),
    ],
)
def test_names_that_do_not_fit_are_refused(sees, given, message):
    with pytest.raises(ProtoxError, match=message):
        names(sees, given)


def test_a_flat_list_goes_in_order_and_we_say_what_each_name_stands_for():
    def cautions(sees, names):
        return inspect_env(EnvSpec.parse(world(sees=sees) | {"feature_names": names})).cautions

    assert names("sorted dict", list("abcde")) == "a b c d e"
    assert cautions("vector", list("abcd")) == ()
    (caution,) = cautions("sorted dict", list("abcde"))
    assert "a is gear=0, b is gear=1, c is gear=2, d is speed[0], e is speed[1]" in caution
