"""docs/shop.md, from its first line to a compiled program and a printed sheet."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import ROOT, blocks, protox_lines

pytest.importorskip("sb3_contrib")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_shop_goes_from_its_agent_to_c_and_a_rule_sheet(protox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    *steps, (_, _, till) = blocks(ROOT / "docs" / "shop.md")
    for language, note, text in steps:
        if title := re.fullmatch(r'title="(.+)"', note):
            Path(title[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for name, *arguments in protox_lines(text):
                outcome = protox(name, *arguments, *("--workers", 0) * (name == "tree"))
                assert outcome.status == 0, outcome.err

    assert subprocess.run(till, shell=True, capture_output=True, check=True).stdout == b"2\n"
    tree = json.loads(Path("orders/result.json").read_text())["tree"]
    assert tree["matches_agent"]
    assert tree["leaves"] <= 8
    sheet = Path("orders.html").read_text()
    assert all(word in sheet for word in ("market", "stock", "A tree of"))
    assert "warmth" not in "".join(tree["rules"])
