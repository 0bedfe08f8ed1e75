"""docs/tour.ipynb, cell by cell."""

import json
import re
from pathlib import Path

import pytest

import protox_ray

NOTEBOOK = Path(__file__).parents[1] / "docs" / "tour.ipynb"


def cells(kind):
    stored = json.loads(NOTEBOOK.read_text())["cells"]
    return ["".join(cell["source"]) for cell in stored if cell["cell_type"] == kind]


@pytest.mark.slow
def test_the_tour_goes_from_a_live_agent_to_a_tree_an_audit_and_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in cells("code"):
        exec(code, names)
    result, audit = names["result"], names["audit"]
    assert result["tree"]["fidelity"] > result["tree"]["constant_fidelity"] + 0.2
    assert "The tree" in result._repr_html_()
    assert audit["audit"]["failures"] > 0
    assert "Against the other policy" in audit._repr_html_()
    assert "void protox_act(" in Path("tour/cart.c").read_text()
    played = protox_ray.evaluate("CartPole-v1", result.folder, episodes=1, workers=0)
    assert played["returns"] == [names["earned"]]


def test_the_tours_links_lead_somewhere():
    links = re.findall(r"\]\((.*?)\)", "".join(cells("markdown")))
    assert links
    assert [link for link in links if not (NOTEBOOK.parent / link).exists()] == []
