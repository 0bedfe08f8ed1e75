"""A function agent is known by the values that it reads, wherever in the user's code they are."""

import sys

import pytest

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.runs.fingerprint import identity

HELPER = """
LIMIT = float(open("limit.txt").read())
def is_over(value):
    return value > LIMIT
class Driver:
    def __call__(self, seen):
        return int(seen[0] > LIMIT)
"""
AGENTS = [
    "from tuned import LIMIT\ndef act(seen): return int(any(x > LIMIT for x in seen))",
    "import tuned\ndef act(seen): return int(seen[0] > tuned.LIMIT)",
    "from tuned import is_over\ndef act(seen): return int(is_over(seen[0]))",
    "import tuned\nact = tuned.Driver()",
]


@pytest.mark.parametrize("code", AGENTS)
def test_weights_that_a_module_loaded_are_part_of_a_function(tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tuned.py").write_text(HELPER)
    (tmp_path / "tuned_pilot.py").write_text(code)

    def name_with(limit):
        (tmp_path / "limit.txt").write_text(limit)
        source = AgentSpec(source="tuned_pilot:act")
        name = identity(open_agent(source, EnvSpec(id="CartPole-v1")), source).name
        del sys.modules["tuned"], sys.modules["tuned_pilot"]
        return name

    assert name_with("1") == name_with("1") != name_with("2")
