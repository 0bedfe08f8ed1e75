"""What the terminal says of a result."""

import html
import json
from functools import partial

import pytest

from protox_ray.agents import functions
from protox_ray.cli.summary import returns
from tests.distributed.toys import TREE, sets
from tests.report.reading import words
from tests.trees.worlds import ROAD


@pytest.mark.parametrize(
    ("mean", "interval", "shown"),
    [
        (0.938, 0.048, "0.938 ± 0.048"),
        (-101.74, 1.43, "-101.7 ± 1.4"),
        (3626.2, 250.0, "3626.2 ± 250.0"),
        (500, 0, "500.0 ± 0.0"),
        (0.00412, None, "0.00412"),
        (0, None, "0.0"),
    ],
)
def test_a_return_has_the_digits_that_its_interval_needs(mean, interval, shown):
    figures = {"return_mean": mean, "return_ci95": interval, "episodes": 20}
    assert returns(figures) == f"return {shown} over 20 episodes"


def test_the_terminal_the_result_and_the_page_say_the_same(protox, tmp_path):
    """One split can't both steer and brake, and the road brings its danger in one step of ten."""
    subject = "--env", ROAD, "--env-arg", "danger=0.1", "--agent", "tests.trees.worlds:drive"
    small = "--depth", 1, "--workers", 0, *sets(**TREE)
    out = protox("tree", *subject, *small, "--out", tmp_path).out
    cautions = json.loads((tmp_path / "result.json").read_text())["cautions"]
    assert any(caution.startswith("It never chooses “action") for caution in cautions)
    assert [line[4:] for line in out.splitlines() if line.startswith("  - ")] == cautions
    page = html.unescape((tmp_path / "report.html").read_text())
    assert [caution for caution in cautions if caution not in page] == []
    assert words(out.splitlines()[0]) in words(page)


def test_what_the_inputs_carry_is_in_every_result_and_summary(protox, tmp_path, monkeypatch):
    carried = "The driver is tired."
    monkeypatch.setattr(functions, "Agent", partial(functions.Agent, cautions=(carried,)))
    subject = "--env", ROAD, "--agent", "tests.trees.worlds:drive", "--workers", 0
    outcomes = [
        protox("evaluate", *subject, "--episodes", 2),
        protox("tree", *subject, "--depth", 1, *sets(**TREE), "--out", tmp_path / "tree"),
    ]
    protox("record", *subject, "--steps", 50, "--out", tmp_path / "steps")
    outcomes.append(protox("explain", tmp_path / "tree", "--data", tmp_path / "steps", "--step", 0))
    assert all(f"  - {carried}" in outcome.out for outcome in outcomes)
    assert json.loads((tmp_path / "tree/result.json").read_text())["cautions"][0] == carried
    assert carried in (tmp_path / "tree/report.html").read_text()
