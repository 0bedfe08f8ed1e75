"""What the terminal says of a result."""

import html
import json

import pytest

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
