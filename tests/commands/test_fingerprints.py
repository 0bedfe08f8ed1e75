"""What a later release may do to its settings without outdating a finished stage."""

import pytest

from protox_ray.runs.fingerprint import fingerprint
from protox_ray.runs.stage import Stage
from protox_ray.settings import Settings
from protox_ray.storage import Location


class Today(Settings):
    depth: int = 1
    learner: str = "old"


class View(Settings):
    history: int = 1


class Later(Settings):
    depth: int = 1
    learner: str = "new"
    leaves: str = "constant"
    view: View | None = None


@pytest.mark.parametrize(
    ("then", "now", "kept"),
    [
        ({}, {}, True),
        ({"depth": 2}, {"depth": 2}, True),
        ({"depth": 1}, {}, True),
        ({}, {"depth": 1, "leaves": "constant"}, True),
        ({}, {"learner": "old"}, True),
        ({"learner": "old"}, {"learner": "old"}, True),
        ({"learner": "new"}, {}, True),
        ({}, {"learner": "new"}, False),
        ({"learner": "old"}, {}, False),
        ({"depth": 2}, {}, False),
        ({}, {"depth": 2}, False),
        ({}, {"leaves": "linear"}, False),
        ({}, {"view": {}}, False),
    ],
)
def test_a_stage_stands_unless_its_user_asks_for_something_else(tmp_path, then, now, kept):
    folder = Location.of(tmp_path)
    Stage(folder, fingerprint(tree=Today(**then))).commit({"tree.json": b"{}"})
    assert Stage(folder, fingerprint(tree=Later(**now), added=None)).is_done() == kept


def test_a_new_setting_doesnt_change_a_folders_name():
    assert fingerprint(tree=Today(depth=2)).name == fingerprint(tree=Later(depth=2)).name


def test_a_copy_of_settings_remembers_which_were_given():
    copy = Later(depth=2).replace(leaves="linear")
    assert (copy.model_fields_set, copy.part(Today).model_fields_set) == (
        {"depth", "leaves"},
        {"depth"},
    )
