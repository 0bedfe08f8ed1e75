"""An episode is played whether or not its pictures can be had."""

import os
from ctypes.util import find_library

import numpy as np
import pytest

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.filming import film
from tests.report.runs import Dot, name_corner


class Blind(Dot):
    def render(self):
        raise RuntimeError("no display")


def filmed(env, agent, steps):
    return film(open_agent(AgentSpec.parse(agent), EnvSpec.parse(env)), 0, {0, 2}, steps)


def test_a_task_that_cannot_render_after_all_is_played_without_pictures(caplog):
    take = filmed(Blind, name_corner, 5)
    assert (len(take.trace), take.frames) == (5, [])
    assert "no display" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs OpenGL")
def test_a_mujoco_task_is_filmed_without_a_display(monkeypatch):
    pytest.importorskip("mujoco")
    for name in ("DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    take = filmed("Swimmer-v5", lambda state: np.ones(2), 4)
    assert [step for step, _ in take.frames] == [0, 2]
    assert take.frames[0][1] != take.frames[1][1]


@pytest.mark.slow
def test_a_graphics_driver_that_crashes_costs_only_the_pictures(monkeypatch, caplog):
    swimmer = pytest.importorskip("gymnasium.envs.mujoco.swimmer_v5")

    class Crashing(swimmer.SwimmerEnv):
        def render(self):
            os._exit(1)

    monkeypatch.setenv("MUJOCO_GL", "glfw")
    take = filmed(lambda render_mode=None: Crashing(render_mode=render_mode), lambda s: [1, 1], 4)
    assert (len(take.trace), take.frames) == (4, [])
    assert "EGL or OSMesa" in caplog.text
