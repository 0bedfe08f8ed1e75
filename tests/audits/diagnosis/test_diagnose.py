import json
import re
import runpy
import subprocess
import sys
from functools import partial
from html import unescape
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import protox_ray
from protox_ray import ProtoxError
from protox_ray.audits.diagnosis.worlds import BothWorlds
from protox_ray.runs import journal
from tests.audits.diagnosis import sled

SLED = sled.__name__
HOME, PILOT = f"{SLED}:home", {"source": f"{SLED}:pilot", "batched": True}
SMALL = {"max_env_steps": 20_000, "test_episodes": 6, "workers": 0}


@pytest.fixture
def diagnose(tmp_path):
    def run(mistakes, home=HOME, agent=PILOT, names=sled.FEATURES, env=None, **settings):
        env = env or {"id": f"{SLED}:moved", "args": mistakes, "feature_names": names}
        settings = SMALL | {"out": tmp_path / "out"} | settings
        return protox_ray.diagnose(env, agent, home=home, **settings)

    return run


def named(result):
    return {(c["kind"], *c["features"]): c["value"] for c in result["diagnosis"]["causes"]}


def plain_return(env, act, episodes=6):
    total = 0.0
    for seed in range(episodes):
        (seen, _), over = env.reset(seed=seed), False
        while not over:
            seen, reward, _, over, _ = env.step(act(seen))
            total += reward
    return total / episodes


def adapter_of(result):
    return runpy.run_path(f"{result.folder}/adapter.py")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("mistakes", "causes"),
    [
        ({"order": [1, 0, 2, 3]}, {("order", "x", "y"): [1, 0]}),
        slow({"scale": [1, 1, 57.3, 57.3]}, {("scale", "vx", "vy"): 57.3}),
        slow({"offset": [0, 2, 0, 0]}, {("offset", "y"): pytest.approx(2, abs=0.15)}),
        slow({"motors": [1, 0]}, {("action_order", "action[0]", "action[1]"): [1, 0]}),
        slow({"gain": 5}, {("action_scale", "action[0]", "action[1]"): 5}),
        (
            {"scale": [1, 1, 0.01, 1], "gain": [1, -1]},
            {("scale", "vx"): 0.01, ("action_scale", "action[1]"): -1},
        ),
    ],
)
def test_a_mistake_is_named_and_the_adapter_earns_what_is_reported(diagnose, mistakes, causes):
    result = diagnose(mistakes)
    found, mended = result["diagnosis"], adapter_of(result)["wrap"](sled.moved(**mistakes))
    assert named(result) == causes
    assert all(cause["proved"] for cause in found["causes"])
    assert found["return_mean"] < 0.8 * found["home_return"] < found["mended_return"]
    assert plain_return(mended, sled.pilot) == pytest.approx(found["mended_return"])
    assert result["env_steps"] <= SMALL["max_env_steps"]


def test_harmless_physics_and_starts_are_no_cause(diagnose):
    result = diagnose({})
    assert (result["diagnosis"]["causes"], result["diagnosis"]["is_wrong"]) == ([], False)
    assert adapter_of(result)["ARGUMENTS"] == {}


@pytest.mark.parametrize(
    ("mistakes", "causes"),
    [
        ({"delay": 3}, {("delay",): 3}),
        slow({"scale": [1, 1, 1, 0]}, {("constant", "vy"): 0}),
        slow({"tick": 0.6}, {("rate",): 3}),
    ],
)
def test_what_no_wrapper_undoes_is_proved_by_making_it_at_home(diagnose, mistakes, causes):
    found = (result := diagnose(mistakes))["diagnosis"]
    assert named(result) == causes
    assert [(c["test"], c["proved"], c["in_adapter"]) for c in found["causes"]] == [
        ("made", True, False)
    ]
    assert found["mended_return"] == found["return_mean"]


@pytest.mark.slow
def test_other_physics_are_dynamics_with_the_features_that_respond_otherwise(diagnose):
    ((kind, *features),) = named(diagnose({"drag": -4.5}))
    assert kind == "dynamics"
    assert {"vx", "vy"} & {*features}


def test_of_the_arguments_that_differ_only_the_harmful_one_is_named(diagnose):
    env = {"id": HOME, "args": {"drag": -4.5, "spread": 1.02}}
    assert named(diagnose({}, env=env)) == {("argument", "drag"): -4.5}


def test_discrete_actions_in_another_order_are_mended(diagnose):
    mistakes, home = {"discrete": True, "motors": [2, 1, 0, 3]}, partial(sled.home, discrete=True)
    result = diagnose(mistakes, home, sled.switcher)
    assert named(result) == {("action_order", "action 0", "action 2"): [2, 0]}
    earned = plain_return(adapter_of(result)["wrap"](sled.moved(**mistakes)), sled.switcher)
    assert earned == pytest.approx(result["diagnosis"]["mended_return"])


def test_a_recording_serves_as_home(diagnose, tmp_path):
    home = protox_ray.record(HOME, PILOT, out=tmp_path / "home", steps=2000, workers=0)
    result = diagnose({"order": [0, 3, 2, 1]}, home)
    assert named(result) == {("order", "y", "vy"): [3, 1]}
    assert result["diagnosis"]["home_return"] == pytest.approx(
        plain_return(sled.home(), sled.pilot, 30), rel=0.1
    )


@pytest.mark.slow
def test_an_agent_that_stacks_frames_is_mended_before_they_are_stacked(diagnose):
    def stacked(seen):
        return sled.pilot(seen[4:])

    result = diagnose({"scale": [-1, 1, 1, 1]}, agent={"source": stacked, "frame_stack": 2})
    assert named(result) == {("scale", "x"): -1}
    assert result["diagnosis"]["is_mended"]


@pytest.mark.slow
def test_a_vector_environment_is_diagnosed(diagnose):
    def vector():
        return gymnasium.vector.SyncVectorEnv([partial(sled.moved, gain=[-1, 1])] * 3)

    assert named(diagnose({}, env=vector)) == {("action_scale", "action[0]"): -1}


@pytest.fixture
def network(tmp_path):
    """The pilot behind a normaliser. Its fifth input was always 1 in training."""
    mean, deviation = np.float32([0.1, -0.3, 0, 0, 1]), np.float32([0.4, 0.7, 0.4, 0.6, 1e-6])
    gains = np.float32([[-5, 0], [0, -5], [-4, 0], [0, -4], [0, 0]])
    weights = gains * deviation[:, None] + np.float32([0, 0, 0, 0, 0.01])[:, None]
    constants = {"mean": mean, "deviation": deviation, "weights": weights, "bias": mean @ gains}
    nodes = [
        helper.make_node("Sub", ["x", "mean"], ["centred"]),
        helper.make_node("Div", ["centred", "deviation"], ["scaled"]),
        helper.make_node("Gemm", ["scaled", "weights", "bias"], ["action"]),
    ]
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, size])]
        for name, size in (("x", 5), ("action", 2))
    ]
    arrays = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph, opsets = helper.make_graph(nodes, "pilot", *ports, arrays), [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), tmp_path / "pilot.onnx")
    return {"source": str(tmp_path / "pilot.onnx"), "action_scale": "environment"}


def weighed(mass=1.0, **mistakes):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (5,))
    return gymnasium.wrappers.TransformObservation(
        sled.moved(**mistakes), lambda seen: np.float32([*seen, mass]), space
    )


def weighed_at_home():
    return weighed()


def with_mass(**arguments):
    names = [*sled.FEATURES, "mass"]
    return {"id": f"{__name__}:weighed", "args": arguments, "feature_names": names}


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        ({"mass": 1.01}, [("constant", "mass")]),
        slow({"scale": [1, 1, 100, 100]}, [("scale", "vx", "vy")]),
        slow({}, []),
    ],
)
def test_without_a_home_the_normaliser_in_the_graph_tells(diagnose, network, arguments, kinds):
    result = diagnose({}, None, network, env=with_mass(**arguments))
    assert list(named(result)) == kinds
    assert result["diagnosis"]["mended_return"] > 0.8 * plain_return(sled.home(), sled.pilot)


def test_a_stopped_diagnosis_goes_on_to_the_same_result(diagnose, network, tmp_path, monkeypatch):
    run = partial(diagnose, {}, f"{__name__}:weighed_at_home", network, env=with_mass(gain=-1))
    plays, play = [], BothWorlds._play

    def counted(*given):
        plays.append(1)
        if len(plays) == stop:
            raise KeyboardInterrupt
        return play(*given)

    monkeypatch.setattr(BothWorlds, "_play", counted)
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    monkeypatch.setattr(journal, "SAVE_SHARE", np.inf)
    stop = None
    whole = run(out=tmp_path / "whole")
    stop = needed = len(plays)
    plays.clear()
    with pytest.raises(KeyboardInterrupt):
        run()
    plays.clear()
    resumed = run()
    assert len(plays) < needed - 4
    assert (resumed["diagnosis"], resumed["env_steps"]) == (whole["diagnosis"], whole["env_steps"])


@pytest.mark.parametrize("limit", [2000, slow(3000), slow(6000)])
def test_the_limit_on_steps_is_obeyed(diagnose, monkeypatch, limit):
    steps, step = [], sled.Sled.step
    monkeypatch.setattr(sled.Sled, "step", lambda *given: steps.append(1) or step(*given))
    result = diagnose({"drag": -4.5}, max_env_steps=limit, test_episodes=None)
    assert len(steps) == result["env_steps"] <= limit


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"max_env_steps": 100}, "needs --max-env-steps"),
        ({"home": "lost.parquet"}, "doesn't exist"),
        (
            {"home": "Pendulum-v1", "agent": lambda seen: np.zeros(len(seen) - 2)},
            "so that they agree",
        ),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(diagnose, tmp_path, given, said):
    with pytest.raises(ProtoxError, match=said):
        diagnose({}, **given)
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_the_adapter_and_on_the_page(diagnose):
    name = '"""\nraise SystemExit <b>\\'
    result = diagnose({"scale": [-1, 1, 1, 1]}, names=[name, *sled.FEATURES[1:]])
    assert adapter_of(result)["UNDOES"] == [f"{name} has the opposite sign."]
    assert "SystemExit <b>" not in Path(result.folder, "report.html").read_text()
    imported = re.findall(
        r"^(?:from|import) (\w+)", Path(result.folder, "adapter.py").read_text(), re.M
    )
    assert set(imported) - sys.stdlib_module_names == {"gymnasium", "numpy"}


@pytest.mark.slow
def test_the_pages_command_runs_as_printed_and_earns_the_mended_return(diagnose, tmp_path):
    result = diagnose({"gain": -1}, out=tmp_path / "a folder")
    page = Path(result.folder, "report.html").read_text()
    line = unescape(re.search(r'<pre class="command">(.*?)</pre>', page)[1])
    line = line.replace("protox evaluate", f"{sys.executable} -m protox_ray evaluate")
    ran = subprocess.run(
        f"{line} --workers 0 --json",
        shell=True,
        capture_output=True,
        check=True,
        text=True,
        cwd=Path(__file__).parents[3],
    )
    assert json.loads(ran.stdout)["return_mean"] == pytest.approx(
        result["diagnosis"]["mended_return"]
    )


@pytest.mark.slow
def test_workers_change_nothing(diagnose, tmp_path, cluster):
    alone, spread = (diagnose({"gain": -1}, workers=n, out=tmp_path / str(n)) for n in (0, 2))
    assert alone["diagnosis"] == spread["diagnosis"]


@pytest.mark.parametrize(("limit", "is_doubted"), [(100, False), (95, True)])
def test_a_loss_too_small_to_look_into_gets_a_caution(diagnose, limit, is_doubted):
    home, here = ({"id": "CartPole-v1", "args": {"max_episode_steps": n}} for n in (100, limit))
    result = diagnose({}, home, lambda seen: int(seen[2] + seen[3] > 0), env=here)
    assert result["diagnosis"]["causes"] == []
    assert any("isn't ruled out" in caution for caution in result["cautions"]) == is_doubted
