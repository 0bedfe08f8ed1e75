"""The sentence with which a stress test begins."""

from types import SimpleNamespace

import pytest

from protox_ray.audits.limits.figures import Interval, Limit
from protox_ray.report.stress.verdict import headline


def limit(statuses):
    """A change with a status for each of its sides."""
    sides = {
        f"{side}_interval": Interval(status=status, stands=1, breaks=None, end=2)
        for side, status in zip(("high", "low"), statuses.split(), strict=False)
    }
    return Limit(what="gain", is_argument=True, whole=False, nominal=1, curve=[], **sides)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (["held", "held"], "The agent stands each of 2 changes alone, as far as they were tried."),
        (
            ["held broken", "broken"],
            "Each of 2 changes can break the agent, if it is large enough.",
        ),
        (["held", "held undecided"], "Of 2 changes, 1 is not settled."),
        (["broken undecided", "held"], "Of 2 changes, 1 can break the agent."),
        (["broken", "undecided"], "Of 2 changes, 1 can break the agent and 1 is not settled."),
    ],
)
def test_a_change_counts_by_its_worse_side(changes, said):
    assert headline(SimpleNamespace(no_limits=None, limits=list(map(limit, changes)))) == said
