"""docs/example.md, from training an agent to a compiled program that keeps a rule."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.test_docs import WORKED_EXAMPLE, blocks, follow


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def status(folder):
    return result(folder)["check"][0]["requirements"][0]["status"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_bakery_goes_from_training_to_a_till_that_keeps_its_rule(protox, tmp_path, monkeypatch):
    follow(WORKED_EXAMPLE, protox, tmp_path, monkeypatch)

    tree = result("orders")["tree"]
    assert tree["matches_agent"]
    assert tree["leaves"] <= 8
    assert "warmth" not in "".join(tree["rules"])
    assert (status("broken"), status("proved")) == ("broken", "proved")
    limits = {limit["what"]: limit for limit in result("limits")["stress"]["limits"]}
    assert 0 < limits["customers"]["low"] < 3
    sheet = Path("orders.html").read_text()
    assert all(word in sheet for word in ("market", "stock", "Sun", "A tree of"))
    _, _, till = blocks(WORKED_EXAMPLE)[-1]
    printed = subprocess.run(till, shell=True, capture_output=True, check=True, text=True).stdout
    assert re.fullmatch("Monday: [12], Sunday: 0\n", printed)
