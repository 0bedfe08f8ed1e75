"""`protox prototypes`, `predict`, `explain` and `compare`, on the toy task."""

import base64
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import protox_ray
from protox_ray.data.splits import split_of
from protox_ray.seeds import DataSplit
from tests.prototypes import toys

BRIEF = toys.QUICK | {"encoder_steps": 1, "projections": 1, "workers": 0, "device": "cpu"}


def drawn(folder, name="prototypes"):
    return json.loads(Path(folder, "report", f"{name}.json").read_text())


def picture(uri):
    return np.asarray(
        Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("RGB")
    )


def lane_in(uri):
    """A picture may be shown enlarged."""
    brightest = picture(uri)[..., 0].max(axis=0)
    return 3 * int(brightest.argmax()) // len(brightest)


def test_the_model_is_faithful_and_plays_nearly_as_well_as_the_agent(lanes_run):
    figures = lanes_run["prototypes"]
    assert figures["count"] == 5
    assert figures["fidelity"] >= 0.95
    assert figures["novel_share"] > 0.9
    assert figures["lookup_fidelity"] < 0.6
    assert figures["isometry_error"] <= 0.25
    assert figures["return_mean"] >= 0.9 * toys.LENGTH


def test_every_prototype_is_the_training_state_that_it_names(lanes_model, lanes_file):
    data = protox_ray.load_trajectories(lanes_file)
    for origin, frames in zip(
        lanes_model.card.prototypes, lanes_model.states.pictures[0], strict=True
    ):
        row = origin.episode * toys.LENGTH + origin.step
        assert split_of(origin.episode) == DataSplit.TRAIN
        assert origin.action == data.action[row]
        np.testing.assert_array_equal(frames, data.pixels[np.array([row])][0])


def test_the_reported_fidelity_is_that_of_predict_on_the_test_rows(
    protox, lanes_run, lanes_file, tmp_path
):
    out = tmp_path / "actions.npy"
    assert protox("predict", lanes_run.folder, "--data", lanes_file, "--out", out).status == 0
    ranges = json.loads(Path(lanes_run.folder, "split.json").read_text())["test"]
    rows = np.concatenate([np.arange(*pair) for pair in ranges])
    agrees = np.load(out) == np.load(lanes_file)["actions"]
    assert agrees[rows].mean() == lanes_run["prototypes"]["fidelity"]


def test_test_episodes_have_no_say_in_the_model(tmp_path):
    arrays, models = toys.episodes(4), []
    for name in ("true", "spoilt"):
        np.savez(tmp_path / f"{name}.npz", **arrays)
        protox_ray.fit_prototypes(tmp_path / f"{name}.npz", out=tmp_path / name, **BRIEF)
        models.append(
            [(tmp_path / name / f"model.{k}").read_bytes() for k in ("json", "safetensors")]
        )
        second = slice(toys.LENGTH, 2 * toys.LENGTH)
        arrays["actions"][second], arrays["observations"][second] = 0, 7
    assert split_of(1) == DataSplit.TEST
    assert models[0] == models[1]


def test_a_prototypes_pictures_show_the_lane_of_its_action(lanes_run):
    for found in drawn(lanes_run.folder)["prototypes"]:
        shown = [found["frames"][-1], found["overlay"], found["overlay_before"]]
        assert [lane_in(uri) for uri in shown] == [found["owner"]] * 3


def test_flip_points_show_both_sides_of_a_change(lanes_run):
    stored = drawn(lanes_run.folder)
    sides = [(flip["before"], flip["after"]) for flip in stored["flip_points"]]
    assert len({(before["agent"], after["agent"]) for before, after in sides}) == len(sides) > 1
    for before, after in sides:
        assert after["row"] == before["row"] + 1
        assert (
            lane_in(before["frame"]) == before["agent"] != after["agent"] == lane_in(after["frame"])
        )
        assert stored["prototypes"][before["prototype"]]["owner"] == before["agent"]


def test_a_recording_is_pictured_in_colour(tmp_path):
    agent = "tests.prototypes.toys:lane_of"
    data = protox_ray.record(toys.LANES, agent, out=tmp_path / "data", steps=120, workers=0)
    result = protox_ray.fit_prototypes(data, out=tmp_path / "model", **BRIEF)
    for found in drawn(result.folder)["prototypes"]:
        red, green, _ = picture(found["frames"][-1]).max(axis=(0, 1))
        assert red > 200 > 120 > green
        assert lane_in(found["frames"][-1]) == found["owner"]


def test_explain_prints_its_json_without_importing_ray(lanes_run, lanes_file):
    command = ["explain", lanes_run.folder, "--data", lanes_file, "--step", "35", "--json"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "protox_ray", *command],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert "ray" not in imported
    why = json.loads(done.stdout)
    assert (why["episode"], why["episode_step"], len(why["prototypes"])) == (1, 5, 5)
    assert why["action"] == why["agent_action"]


def test_explain_warns_only_far_from_every_prototype(protox, lanes_run, lanes_file, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(4, 84, 84), dtype=np.uint8)
    np.savez(tmp_path / "noise.npz", observations=noise, actions=np.arange(4) % 3)
    far = protox("explain", lanes_run.folder, "--data", tmp_path / "noise.npz", "--step", 3)
    near = protox("explain", lanes_run.folder, "--data", lanes_file, "--step", 5)
    assert far.status == near.status == 0
    assert "far from every prototype" in far.out
    assert "far from" not in near.err


def test_compare_shows_how_two_agents_differ_at_one_state(protox, lanes_run, lanes_file, tmp_path):
    arrays = toys.episodes(6)
    np.savez(tmp_path / "contrary.npz", **arrays | {"actions": (arrays["actions"] + 1) % 3})
    other, out = tmp_path / "contrary", tmp_path / "compared"
    protox_ray.fit_prototypes(tmp_path / "contrary.npz", out=other, **BRIEF)
    ended = protox(
        "compare", lanes_run.folder, other, "--data", lanes_file, "--step", 5, "--out", out
    )
    assert ended.status == 0
    compared = json.loads((out / "result.json").read_text())["comparison"]
    lane = compared["agent_action"]
    assert [model["action"] for model in compared["models"]] == [lane, (lane + 1) % 3]
    assert [lane_in(m["prototype"]) for m in drawn(out, "comparison")["models"]] == [lane, lane]
    assert (out / "report.html").is_file()


def test_compare_refuses_models_that_number_an_action_differently(lanes_run, lanes_file, tmp_path):
    mirrored = {"source": lanes_file, "action_names": ["right", "middle", "left"]}
    other = protox_ray.fit_prototypes(mirrored, out=tmp_path, **BRIEF).folder
    with pytest.raises(protox_ray.ProtoxError, match="has 'right' as action 0, not 2"):
        protox_ray.compare(lanes_run.folder, other, lanes_file, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"actions": 0 * a["actions"]}, "no choice to explain"),
        (lambda a: {"observations": a["observations"][:, 0, :3] / 2}, "no pictures"),
        (lambda a: {"episode_starts": np.arange(90) % 45 == 0}, "too few to split"),
    ],
)
def test_demonstrations_that_prototypes_cant_explain_are_refused(protox, tmp_path, change, message):
    arrays = toys.episodes(3)
    np.savez(tmp_path / "bad.npz", **arrays | change(arrays))
    ended = protox(
        "prototypes", "--data", tmp_path / "bad.npz", "--out", tmp_path / "out", "--workers", 0
    )
    assert ended.status == 2
    assert message in ended.err
    assert not (tmp_path / "out").exists()


def test_the_smallest_demonstrations_give_a_model(tmp_path):
    """An episode of two steps to each split, with an action that training never sees."""
    frames = np.array([toys.frame_of(left, 30) for left in (0, 33, 66, 66, 2, 2)])
    starts = np.arange(6) % 2 == 0
    np.savez(tmp_path / "six.npz", observations=frames, actions=[0, 1, 2, 2, 0, 0], is_first=starts)
    figures = protox_ray.fit_prototypes(tmp_path / "six.npz", out=tmp_path / "out", **BRIEF)[
        "prototypes"
    ]
    assert (figures["count"], figures["fidelity_flip"], figures["fidelity_ci95"]) == (2, None, None)


def test_a_model_is_checked_on_its_actions_and_returns(lanes_run, tmp_path):
    played = protox_ray.evaluate(toys.LANES, lanes_run.folder, episodes=2, workers=0)
    rules = ["return > 1000", "never action not in (0, 1, 2)"]
    (model,) = protox_ray.check(
        toys.LANES, lanes_run.folder, require=rules, episodes=2, out=tmp_path, workers=0
    )["check"]
    assert model["return_mean"] == played["return_mean"]
    assert [rule["violations"] for rule in model["requirements"]] == [2, 0]
    assert model["requirements"][0]["example"]["replays"]
