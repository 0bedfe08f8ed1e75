"""A table's words, yes and no, and declared codes come back as categories in a tree's rules."""

import runpy

import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def table(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    return path


def orders(path, yes="yes", no="no", days=DAYS):
    rng = np.random.default_rng(0)
    drawn = zip(
        np.arange(700) % 7, rng.integers(2, size=700), rng.integers(9, size=700), strict=True
    )
    rows = [
        (days[day], yes if promo else no, stock, 0 if day >= 5 else 1 if promo else 2 + (stock > 3))
        for day, promo, stock in drawn
    ]
    return table(path, ["weekday", "promo", "stock", "action"], rows)


def conditions(result):
    lines = (line.split("→")[0].strip(" :") for line in result["tree"]["rules"])
    return {line.removeprefix("not ") for line in lines} - {"otherwise"}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    return protox_ray.fit_tree(data=orders(folder / "all.csv"), out=folder / "tree", workers=0)


def test_words_become_categories_in_the_rules_and_in_the_code(fitted):
    assert conditions(fitted) == {"weekday in {Sat, Sun}", "promo", "stock > 3"}
    act = runpy.run_path(f"{fitted.folder}/policy.py")["act"]
    assert [act(["Sat", "no", 9]), act(["Tue", "yes", 9]), act(["Tue", "no", 9])] == [0, 1, 3]


def test_a_finished_tree_reads_words_by_name_and_refuses_a_new_one(fitted, tmp_path):
    header, rows = ["stock", "promo", "weekday"], [(1, "NO", "Fri"), (1, "no", "sun")]
    later = table(tmp_path / "later.csv", header, rows)
    explained = [protox_ray.explain(fitted.folder, later, step=row)["action"] for row in (0, 1)]
    assert explained == [2, 0]
    with pytest.raises(ProtoxError, match=r"row 4, column 'weekday': 'Xmas' is none of the tree's"):
        protox_ray.explain(fitted.folder, table(later, header, [*rows, (1, "no", "Xmas")]), step=0)


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (True, False)])
def test_declared_codes_and_flags_are_categories_too(tmp_path, yes, no):
    source = orders(tmp_path / "all.csv", yes, no, days=[1, 3, 5, 6, 7, 2, 4])
    data = {"source": source, "categories": ["weekday"]}
    result = protox_ray.fit_tree(data=data, out=tmp_path / "tree", workers=0)
    assert conditions(result) == {"weekday in {2, 4}", "promo", "stock > 3"}
    assert protox_ray.explain(result.folder, source, step=5)["action"] == 0


@pytest.mark.parametrize(
    ("cells", "declared", "fault"),
    [
        (["Mon", "n/a"], None, "row 3, column 'day': 'n/a' has no value"),
        ([f"id{n}" for n in range(101)], None, "past a category's 100 values"),
        ([1, 2.5], ["day"], "row 3, column 'day': '2.5' isn't a whole number"),
        ([1, 2], ["dey"], "no column named 'dey'"),
    ],
)
def test_what_is_no_category_is_refused(tmp_path, cells, declared, fault):
    source = table(tmp_path / "bad.csv", ["day", "action"], [(cell, 0) for cell in cells])
    with pytest.raises(ProtoxError, match=fault):
        protox_ray.load_trajectories({"source": source, "categories": declared})
