"""`protox prototypes --agent`: learning the agent's reasons, and checking the maps against it."""

import json
import pickle
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import protox_ray
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.observations.parts import ATARI
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.progress import ignore
from protox_ray.prototypes.settings import ModelSettings
from protox_ray.prototypes.tutoring import dagger
from protox_ray.prototypes.tutoring.fresh import Answered, fresh_states
from protox_ray.prototypes.tutoring.training import Tutoring
from protox_ray.prototypes.tutoring.tutor import OnStates
from tests.prototypes import toys
from tests.prototypes.toys import Acting

HERE = {"workers": 0, "device": "cpu"}
BRIEF = toys.QUICK | HERE | {"encoder_steps": 2, "projections": 1}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def lamplit(tmp_path_factory):
    path = tmp_path_factory.mktemp("lamplit") / "steps.npz"
    np.savez(path, **toys.lamplit(6))
    return path


@pytest.fixture(scope="module")
def pupils(lamplit, tmp_path_factory):
    """Two models from the same demonstrations, each of which asked another agent."""
    settings = toys.QUICK | HERE | {"agent_steps": 120, "max_prototypes": 3}
    return [
        protox_ray.fit_prototypes(
            lamplit, agent=agent, out=tmp_path_factory.mktemp("pupil"), **settings
        )
        for agent in ("tests.prototypes.toys:by_the_block", "tests.prototypes.toys:by_the_lamp")
    ]


@pytest.mark.slow
def test_compare_points_at_each_agents_true_reason(pupils, lamplit, tmp_path):
    step = int(np.flatnonzero(np.load(lamplit)["actions"][30:60] != 1)[2]) + 30
    agents = [toys.by_the_block, toys.by_the_lamp]
    folders = [pupil.folder for pupil in pupils]
    compared = protox_ray.compare(*folders, lamplit, step, agents=agents, out=tmp_path)
    block, lamp = compared["comparison"]["models"]
    assert block["action"] == lamp["action"]
    for key in ("looks_at", "agent_looks_at"):
        assert lamp[key]["y"] < 12 < 27 <= block[key]["y"] < 57
    assert (tmp_path / "report.html").read_text().count("Its agent&#39;s own map") >= 2


@pytest.mark.slow
def test_a_run_with_the_agent_measures_its_maps(pupils):
    for pupil in pupils:
        maps = pupil["prototypes"]["maps"]
        assert pupil["prototypes"]["fidelity"] == 1
        assert maps["model"] >= 0.75 * maps["agent"] > maps["random"]
        assert not any("maps" in caution for caution in pupil["cautions"])
        replay = json.loads(Path(pupil.folder, "report", "prototypes.json").read_text())["replay"]
        assert [len(replay["maps"][who]) for who in ("model", "agent")] == [toys.LENGTH] * 2


def test_without_the_agent_the_maps_are_said_to_be_unchecked(lanes_run):
    assert lanes_run["prototypes"]["maps"] is None
    assert "Its maps are unchecked" in Path(lanes_run.folder, "report.html").read_text()


@pytest.mark.slow
def test_after_tutoring_each_prototype_is_still_exactly_its_state(pupils):
    model = protox_ray.load_policy(pupils[0].folder)._policy
    assert np.diag(model.similarities(model.states)) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_explain_gives_both_maps_for_frames_that_have_no_actions(protox, pupils, lamplit, tmp_path):
    np.savez(tmp_path / "frames.npz", observations=np.load(lamplit)["observations"][:40])
    asked = "explain", pupils[1].folder, "--data", tmp_path / "frames.npz", "--step", 35
    why = json.loads(protox(*asked, "--agent", "tests.prototypes.toys:by_the_lamp", "--json").out)
    assert np.shape(why["importance"]) == np.shape(why["agent_importance"]) == (84, 84)
    assert why["agent_action"] is None
    assert "agent_importance" not in json.loads(protox(*asked, "--json").out)
    assert len(protox_ray.predict(pupils[1].folder, tmp_path / "frames.npz")) == 40


def test_an_agent_that_didnt_make_the_demonstrations_is_refused(lamplit, tmp_path):
    def contrary(state):
        return (toys.by_the_block(state) + 1) % 3

    with pytest.raises(protox_ray.ProtoxError, match=r"fidelity of 0\.00.*another agent made them"):
        protox_ray.fit_prototypes(lamplit, agent=contrary, out=tmp_path / "out", **BRIEF)
    assert not (tmp_path / "out").exists()


def test_an_agent_that_made_most_of_the_demonstrations_gets_a_stored_caution(tmp_path):
    arrays = toys.lamplit(4)
    arrays["actions"][::5] = (arrays["actions"][::5] + 1) % 3
    np.savez(tmp_path / "steps.npz", **arrays)
    result = protox_ray.fit_prototypes(
        tmp_path / "steps.npz", agent=toys.by_the_block, agent_steps=0, out=tmp_path / "o", **BRIEF
    )
    assert any("fidelity of 0.80, not 1" in caution for caution in result["cautions"])


def test_steps_for_an_agent_that_isnt_given_are_refused(lamplit, tmp_path):
    with pytest.raises(protox_ray.ProtoxError, match="agent_steps goes with --agent"):
        protox_ray.fit_prototypes(lamplit, agent_steps=5, out=tmp_path, **BRIEF)


def test_a_state_that_fresh_play_showed_isnt_novel(tmp_path):
    """There are 144 frames, and an agent that sees a single one meets every first state."""
    arrays = toys.episodes(60)
    np.savez(
        tmp_path / "starts.npz",
        observations=arrays["observations"][::30],
        actions=arrays["actions"][::30],
        episode_starts=np.ones(60, bool),
    )
    env = {"id": toys.LANES, "args": {"max_episode_steps": 1}}
    shares = [
        protox_ray.fit_prototypes(
            tmp_path / "starts.npz",
            env=env,
            agent=toys.lane_of,
            out=tmp_path / str(steps),
            fresh_steps=steps,
            play_episodes=1,
            **BRIEF,
        )["prototypes"]["novel_share"]
        for steps in (0, 1200)
    ]
    assert shares[0] > 0.5
    assert shares[1] == 0


class Tally(gymnasium.Wrapper):
    executed = []

    def step(self, action):
        self.executed.append(action)
        return super().step(action)


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_the_model_drives_its_share_and_the_agent_labels_every_state(share):
    env = EnvSpec(id=toys.LANES, wrappers=[f"{__name__}:Tally"], args={"max_episode_steps": 600})
    agent = open_agent(AgentSpec(source=lambda frame: toys.lane_of(frame) % 2), env)
    Tally.executed.clear()
    model = Acting(lambda states: np.array([2]))
    fresh = fresh_states(agent, model, ATARI, share, range(1200), 0, map)
    assert fresh.actions.tolist() == [
        toys.lane_in_stack(state) % 2 for state in fresh.states.cameras[0][:]
    ]
    after_the_trial = np.array(Tally.executed[-1200:])
    assert np.mean(after_the_trial == 2) == pytest.approx(share, abs=0.12)


@pytest.mark.parametrize(
    ("space", "newest"),
    [
        (Box(0, 255, (4, 84, 84), np.uint8), lambda seen: seen[:, -1]),
        (Box(0, 255, (84, 84, 4), np.uint8), lambda seen: seen[..., -1]),
        (Box(0, 255, (2, 84, 84, 1), np.uint8), lambda seen: seen[:, -1, ..., 0]),
        (Box(0, 1, (84, 84), np.float32), lambda seen: seen * 255),
    ],
)
def test_an_agent_gets_the_frames_in_its_own_layout(space, newest):
    states = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    seen = OnStates(Acting(lambda seen: seen), ATARI, space).act(states)
    assert all(map(space.contains, seen))
    np.testing.assert_allclose(newest(seen), states[:, -1], atol=1e-4)


@pytest.mark.slow
def test_each_round_is_played_by_the_latest_model_from_new_starts(
    lanes_file, tmp_path, monkeypatch
):
    rounds = []

    def noted(agent, model, parts, share, *rest):
        rounds.append((model.files(), share, fresh_states(agent, model, parts, share, *rest)))
        return rounds[-1][-1]

    monkeypatch.setattr(dagger, "fresh_states", noted)
    settings = BRIEF | {"agent_steps": 16, "fresh_steps": 4 * toys.LENGTH, "play_episodes": 2}
    result = protox_ray.fit_prototypes(
        lanes_file, env=toys.LANES, agent=toys.lane_of, out=tmp_path, **settings
    )
    models, shares, played = zip(*rounds, strict=True)
    assert shares == (0.2, 0.4, 0.6, 0.8)
    assert all(earlier != later for earlier, later in pairwise(models))
    assert len({fresh.states.hashes().tobytes() for fresh in played}) == 4
    assert result["agent"] == {"return_mean": toys.LENGTH, "return_ci95": 0, "episodes": 2}
    assert result["prototypes"]["matches_agent"] == (result["prototypes"]["return_mean"] == 30)


def test_a_pause_between_rounds_changes_nothing(lanes_model):
    agent = Acting(lambda states: toys.lane_scores(states).argmax(axis=1))
    sources = [Answered.by(agent, toys.played(2).states)]
    whole = Tutoring(lanes_model, 4, 0).train(sources, [1], agent, range(4), "cpu", ignore)
    half = Tutoring(lanes_model, 4, 0).train(sources, [1], agent, range(2), "cpu", ignore)
    assert half.model.files() != whole.model.files()
    sent = pickle.loads(pickle.dumps(half))
    sent.train(sources, [1], agent, range(2, 4), "cpu", ignore)
    assert sent.model.files() == whole.model.files()


def test_steps_with_the_agent_scale_with_those_that_the_user_set():
    def steps(**given):
        found = ModelSettings(**given).for_tutoring(quick_emulator=False)
        return found.encoder_steps, found.agent_steps, found.fresh_steps

    assert steps() == (1500, 10_000, 30_000)
    assert steps(encoder_steps=100) == (100, 200, 600)
    assert steps(agent_steps=0) == steps(recipe="paper") == (4000, 0, 0)


@needs_cuda
def test_a_model_that_is_tutored_on_a_gpu_comes_back_without_it(lanes_model):
    agent = Acting(lambda states: toys.lane_scores(states).argmax(axis=1))
    source = Answered.by(agent, toys.played(8).states)
    model = (
        Tutoring(lanes_model, 200, 0).train([source], [1], agent, range(200), "cuda", ignore).model
    )
    unseen = toys.played(2, first_seed=500)
    assert np.mean(model.act(unseen.states) == unseen.labels) >= 0.95
