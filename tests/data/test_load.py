"""The same demonstrations mean the same in every format."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray import ProtoxError, load_trajectories
from protox_ray.data import limits
from protox_ray.envs.observations.flattening import flattened, rows_of
from protox_ray.envs.observations.parts import ATARI
from protox_ray.envs.observations.reading import as_observations
from tests.data import demonstrations as d

WRITERS = {
    "npz": d.as_npz,
    "imitation": d.as_imitation_npz,
    "our Parquet": d.as_our_parquet,
    "Minari": d.as_minari,
    "D4RL": d.as_d4rl,
    "d3rlpy": d.as_d3rlpy,
    "robomimic": d.as_robomimic,
    "CSV": d.as_csv,
    "plain Parquet": d.as_plain_parquet,
}
FOR_PICTURES = list(WRITERS)[:-2]


def fit(source, out):
    protox_ray.fit_tree(data=source, out=out, depth=2, workers=0)
    return protox_ray.predict(out, source)


def contents(folder):
    return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.rglob("*") if f.is_file()}


@pytest.fixture(scope="module", params=[False, True], ids=["discrete", "continuous"])
def fitted(request, tmp_path_factory):
    shown, folder = d.numbers(continuous=request.param), tmp_path_factory.mktemp("fitted")
    return shown, folder / "tree", fit(d.as_npz(shown, folder), folder / "tree")


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_tree_and_predictions_and_is_left_unchanged(
    fitted, tmp_path, tmp_path_factory, name
):
    shown, tree, expected = fitted
    source = WRITERS[name](shown, tmp_path)
    before = contents(tmp_path)
    data = load_trajectories(source)
    for column in ("observation", "action", "episode", "step"):
        np.testing.assert_array_equal(getattr(data, column), getattr(shown, column))
    np.testing.assert_array_equal(protox_ray.predict(tree, source), expected)
    np.testing.assert_array_equal(fit(source, tmp_path_factory.mktemp("again")), expected)
    assert len(np.unique(expected)) > 2
    assert contents(tmp_path) == before


def stacks_of(shown):
    """Each step's last four frames, padded with its episode's first."""
    back = np.minimum(shown.step[:, None], [3, 2, 1, 0])
    return shown.observation[np.arange(len(back))[:, None] - back]


@pytest.mark.parametrize("name", FOR_PICTURES)
def test_each_format_gives_the_same_pixel_states(tmp_path, name):
    shown = d.pictures()
    data = load_trajectories(WRITERS[name](shown, tmp_path))
    np.testing.assert_array_equal(data.pixels[:], stacks_of(shown))
    np.testing.assert_array_equal(data.action, shown.action)


def with_alpha(grey):
    return np.stack([grey, grey, grey, np.full_like(grey, 255)], -1)


LAYOUTS = {
    "one channel first": lambda shown: shown.observation[:, None],
    "one channel last": lambda shown: shown.observation[..., None],
    "colour last": lambda shown: shown.observation[..., None].repeat(3, -1),
    "colour first": lambda shown: shown.observation[:, None].repeat(3, 1),
    "larger": lambda shown: shown.observation.repeat(3, 1).repeat(2, 2),
    "smaller": lambda shown: shown.observation[:, ::2, ::4],
    "floats to 1": lambda shown: shown.observation / np.float32(255),
    "floats to 255": lambda shown: shown.observation.astype(float),
    "stacks first": stacks_of,
    "stacks last": lambda shown: np.moveaxis(stacks_of(shown), 1, -1),
    "stacks of two": lambda shown: stacks_of(shown)[:, 2:],
    "colour stacks": lambda shown: stacks_of(shown)[..., None].repeat(3, -1),
    "colour and alpha": lambda shown: with_alpha(shown.observation),
    "stacks with alpha": lambda shown: with_alpha(stacks_of(shown)),
    "stacks of three": lambda shown: stacks_of(shown)[:, 1:],
    "stacks of three last": lambda shown: np.moveaxis(stacks_of(shown)[:, 1:], 1, -1),
    "stacks, newest first": lambda shown: stacks_of(shown)[:, ::-1],
    "from one vector environment": lambda shown: stacks_of(shown)[:, None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_model_with_ataris_parts_sees_the_same_states_in_any_layout(tmp_path, layout):
    shown = d.pictures()
    source = d.as_npz(replace(shown, observation=LAYOUTS[layout](shown)), tmp_path)
    np.testing.assert_array_equal(as_atari(load_trajectories(source)), stacks_of(shown))


def as_atari(data):
    return data.states(ATARI)[:].pictures[0]


def test_four_planes_that_could_be_alpha_or_frames_need_the_setting(tmp_path):
    shown = d.pictures()
    pictures = with_alpha(shown.observation)
    pictures[..., 3] = np.random.default_rng(0).integers(256, size=pictures.shape[:3])
    source = d.as_npz(replace(shown, observation=pictures), tmp_path)
    with pytest.raises(ProtoxError, match=r"channels=grey.*channels=rgba"):
        load_trajectories(source)
    rgba, grey = (load_trajectories({"source": source, "channels": c}) for c in ("rgba", "grey"))
    np.testing.assert_array_equal(as_atari(rgba), stacks_of(shown))
    np.testing.assert_array_equal(grey.pixels[:], np.moveaxis(pictures, -1, 1))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minaris_jpeg_pictures_are_decoded(tmp_path, data_format):
    shown = d.pictures()
    colour = replace(shown, observation=LAYOUTS["colour last"](shown))
    source = d.as_minari(colour, tmp_path, jpeg_encoding=True, data_format=data_format)
    errors = np.abs(as_atari(load_trajectories(source)).astype(int) - stacks_of(shown))
    assert 0 < errors.mean() < 2


def test_a_minari_dataset_is_found_by_its_id_and_its_dict_gives_named_features(
    tmp_path, monkeypatch
):
    shown = d.numbers()
    space = spaces.Dict(gear=spaces.Discrete(2, start=1), at=spaces.Box(-1e9, 1e9, (3,), float))
    parts = [{"at": seen, "gear": 1 + (seen[:, 0] > 0)} for seen in shown.with_last_observations()]
    d.as_minari(shown, tmp_path, space, parts)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = load_trajectories("toy/demos-v0")
    columns = dict(
        zip((feature.name for feature in data.features), data.observation.T, strict=True)
    )
    np.testing.assert_array_equal(columns["at[2]"], shown.observation[:, 2])
    np.testing.assert_array_equal(columns["gear=2"], shown.observation[:, 0] > 0)


def test_a_minari_dataset_cannot_choose_an_environment_to_import(tmp_path):
    file = d.as_minari(d.numbers(), tmp_path) / "data/metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"action_space": None}))
    with pytest.raises(ProtoxError, match="doesn't store its spaces"):
        load_trajectories(file.parent)


def test_a_minari_episode_without_its_last_observation_is_refused(tmp_path):
    shown = d.numbers()
    source = d.as_minari(shown, tmp_path, None, [s[:-1] for s in shown.with_last_observations()])
    with pytest.raises(ProtoxError, match=r"episode 0 has .* and should have one more"):
        load_trajectories(source)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("name", [name for name in WRITERS if name != "CSV"])
def test_a_truncated_or_empty_file_gets_one_message_with_its_name(protox, tmp_path, name, kept):
    source = WRITERS[name](d.numbers(), tmp_path)
    file = source / "data/main_data.hdf5" if source.is_dir() else source
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    outcome = protox("tree", "--data", source, "--out", tmp_path / "out", "--workers", 0)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"{source} isn't a whole" in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", WRITERS)
def test_nan_is_refused_with_its_row(tmp_path, name):
    shown = d.numbers()
    shown.observation[40, 1] = np.nan
    with pytest.raises(ProtoxError, match="row 42" if name == "CSV" else "row 40"):
        load_trajectories(WRITERS[name](shown, tmp_path))


@pytest.mark.parametrize("write", [w for name, w in WRITERS.items() if name != "CSV"])
def test_data_that_inflates_past_the_limit_is_refused(tmp_path, monkeypatch, write):
    source = write(d.numbers(), tmp_path)
    monkeypatch.setattr(limits, "MAX_INFLATED_BYTES", 1000)
    with pytest.raises(ProtoxError, match="past the limit"):
        load_trajectories(source)


def test_a_parquet_file_is_measured_by_its_rows_and_not_by_its_runs(tmp_path, monkeypatch):
    rows = np.zeros(100_000, int)
    source = d.as_plain_parquet(d.Demonstrations(np.c_[rows, rows, rows], rows, rows), tmp_path)
    monkeypatch.setattr(limits, "MAX_INFLATED_BYTES", 20 * source.stat().st_size)
    with pytest.raises(ProtoxError, match="past the limit"):
        load_trajectories(source)


@pytest.mark.parametrize(("row", "message"), [(3, "lacks step 3"), (4, "has step 3 twice")])
def test_our_parquet_with_a_step_lost_or_repeated_is_refused(tmp_path, monkeypatch, row, message):
    shown = d.numbers()
    steps = shown.step
    steps[row] = {3: 99, 4: 3}[row]
    monkeypatch.setattr(d.Demonstrations, "step", steps)
    with pytest.raises(ProtoxError, match=f"episode 0 {message}"):
        load_trajectories(d.as_our_parquet(shown, tmp_path))


@pytest.mark.parametrize(
    ("name", "message"), [("demos.pkl", "isn't demonstrations"), ("other", "doesn't exist")]
)
def test_what_is_not_demonstrations_is_refused(tmp_path, name, message):
    (tmp_path / "demos.pkl").write_bytes(b"")
    with pytest.raises(ProtoxError, match=message):
        load_trajectories(tmp_path / name)


COLOUR = np.random.default_rng(0).integers(256, size=(18, 20, 30, 3), dtype=np.uint8)


@pytest.mark.parametrize("name", ["npz", "robomimic", "minari"])
def test_a_file_keeps_its_colours_and_size(tmp_path, name):
    shown = replace(d.pictures(), observation=COLOUR)
    source = getattr(d, f"as_{name}")(shown, tmp_path)
    planes = np.moveaxis(stacks_of(shown), -1, 2).reshape(18, 12, 20, 30)
    np.testing.assert_array_equal(load_trajectories(source).pixels[:], planes)
    single = load_trajectories({"source": source, "stack": 1})
    np.testing.assert_array_equal(single.pixels[:], planes[:, -3:])


@pytest.mark.parametrize("name", ["hdf5", "minari"])
def test_a_file_may_hold_cameras_beside_numbers(tmp_path, name):
    shown = d.pictures()
    depth = np.random.default_rng(0).uniform(-1, 3, (18, 16, 16)).astype(np.float32)
    depth[0] = -1  # bytes can hold the first plane, and not the next
    seen = {"colour": COLOUR, "depth": depth, "speed": np.arange(18, dtype=np.float32)[:, None]}
    space = spaces.Dict(
        colour=spaces.Box(0, 255, (20, 30, 3), np.uint8),
        depth=spaces.Box(-1, 3, (16, 16)),
        speed=spaces.Box(0, 20),
    )
    if name == "hdf5":
        arrays = {f"obs/{key}": part for key, part in seen.items()}
        source = d.save_hdf5(tmp_path, arrays | {"actions": shown.action, "dones": shown.ends})
    else:
        episodes = [np.minimum(np.arange(start, start + 7), 17) for start in (0, 6, 12)]
        source = d.as_minari(shown, tmp_path, space, [rows_of(seen, rows) for rows in episodes])
    states = load_trajectories(source).states()
    assert str(states.parts) == (
        "colour (a colour frame of 20×30), depth (a grey frame of 16×16), speed"
    )
    again = as_observations(states[:], states.parts, space)
    np.testing.assert_allclose(again, flattened(space, seen), atol=1e-6)
