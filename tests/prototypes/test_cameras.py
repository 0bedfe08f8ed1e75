"""From recording to explaining, for an agent with two cameras, numbers and two levers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.observations.flattening import stacked
from protox_ray.envs.observations.parts import States
from protox_ray.envs.observations.reading import Reader, from_observations
from protox_ray.loading.tutors import open_tutor
from protox_ray.prototypes.explain import illustrations

# Equally bright, so that grey frames couldn't tell them apart.
COLOURS = np.array([(200, 40, 40), (40, 122, 40)], np.uint8)


class Crane(gymnasium.Env):
    """The front camera shows a flag, in bytes. The rear one has two frames of a load, in floats."""

    observation_space = spaces.Dict(
        front=spaces.Box(0, 255, (16, 22, 3), np.uint8),
        rear=spaces.Box(-1, 1, (2, 18, 16)),
        wind=spaces.Box(0, 900, (2,)),
        gear=spaces.Discrete(2),
    )
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action):
        reward = float(np.array_equal(action, operate(self._seen)))
        return self._look(), reward, False, False, {}

    def _look(self):
        rng = self.np_random
        front, rear = np.zeros((16, 22, 3), np.uint8), np.full((2, 18, 16), -1, np.float32)
        left = rng.integers(16)
        front[5:11, left : left + 6] = COLOURS[rng.integers(2)]
        for frame in rear:
            top = rng.choice([2, 10])
            frame[top : top + 6, 4:12] = rng.uniform(0.5, 1)
        wind = np.float32(rng.choice([100, 800], 2) + rng.uniform(-90, 90, 2))
        self._seen = {"front": front, "rear": rear, "wind": wind, "gear": int(rng.integers(2))}
        return self._seen


def operate(seen):
    """The first lever follows the flag. The second holds in a gale, and else follows the load."""
    was_high = int(seen["rear"][0, 4, 8] > 0)
    return [int(seen["front"][..., 0].max() > 150), 2 if seen["wind"][0] > 450 else was_high]


gymnasium.register("Crane-v0", Crane, max_episode_steps=20)
CRANE, OPERATOR = f"{__name__}:Crane-v0", f"{__name__}:operate"
SMALL = {"dimensions": 8, "per_action": 2, "projections": 1, "workers": 0, "device": "cpu"}


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    out = tmp_path_factory.mktemp("crane") / "steps"
    return protox_ray.record(CRANE, OPERATOR, out=out, steps=300, workers=0)


@pytest.fixture(scope="module")
def run(steps, tmp_path_factory):
    lengths = {"encoder_steps": 40, "agent_steps": 60, "fresh_steps": 100, "play_episodes": 3}
    out = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:  # the maps would take most of the time
        patch.setattr(illustrations, "REPLAY_STEPS", 2)
        patch.setattr(illustrations, "TESTED_STATES", 2)
        return protox_ray.fit_prototypes(
            steps, env=CRANE, agent=OPERATOR, out=out, **SMALL | lengths
        )


@pytest.mark.slow
def test_a_model_learns_from_colours_stacks_and_numbers_and_plays_by_them(run):
    figures = run["prototypes"]
    assert figures["fidelity"] >= 0.95 > 0.5 > figures["constant_fidelity"]
    assert figures["return_mean"] >= 18
    assert figures["maps"] is not None


@pytest.mark.slow
@pytest.mark.parametrize("env", [CRANE, None])
def test_an_explanation_adds_up_and_the_agent_is_asked_in_its_own_layout(run, steps, env):
    why = protox_ray.explain(run.folder, steps, 7, agent=OPERATOR, env=env)
    terms = [np.multiply(p["similarity"], p["weights"]) for p in why["prototypes"]]
    np.testing.assert_allclose(np.sum(terms, axis=0), why["evidence"])
    assert why["action"] == [np.argmax(part) for part in np.split(why["evidence"], [2])]
    shares = why["agent_feature_importance"]
    assert shares["wind[0]"] > 0 == shares["wind[1]"] == shares["gear"]


def test_observations_are_read_as_a_recording_has_them(steps):
    env, stored = Crane(), protox_ray.load_trajectories(steps).states()
    space, parts = env.observation_space, stored.parts
    seen = [env.reset(seed=seed)[0] for seed in range(3)]
    recorded = States.joined([Reader(parts, env, space)(observation) for observation in seen])
    for batch in (seen, stacked(space, seen)):
        read = from_observations(batch, parts)
        np.testing.assert_equal(
            (read.pictures, read.numbers), (recorded.pictures, recorded.numbers)
        )


@pytest.mark.parametrize(
    "spoilt",
    [{"front": np.zeros((16, 22, 3))}, {"wind": [1, np.nan]}, {"rear": np.zeros((18, 16))}],
)
def test_observations_that_would_be_misread_are_refused(steps, spoilt):
    parts = protox_ray.load_trajectories(steps).states().parts
    with pytest.raises(protox_ray.ProtoxError, match="takes"):
        from_observations([Crane().reset(seed=0)[0] | spoilt], parts)


def test_hiding_all_of_a_camera_is_refused(steps, tmp_path):
    with pytest.raises(protox_ray.ProtoxError, match="hidden_rows=16 hides all of front"):
        protox_ray.fit_prototypes(steps, out=tmp_path, hidden_rows=16, workers=0)


def test_an_agent_that_stacks_is_asked_about_its_recording_with_no_environment(tmp_path):
    def flags():
        front = Crane.observation_space["front"]
        shown = gymnasium.wrappers.TransformObservation(Crane(), lambda s: s["front"], front)
        return gymnasium.wrappers.TimeLimit(shown, 10)

    def was_and_is_red(picture):
        return [int(picture[..., plane].max() > 150) for plane in (0, 3)]

    agent = {"source": was_and_is_red, "frame_stack": 2}
    protox_ray.record(flags, agent, out=tmp_path, steps=30, workers=0)
    data = protox_ray.load_trajectories(tmp_path)
    tutor = open_tutor(AgentSpec.parse(agent), None, data.states().parts, data.actions)
    assert tutor.fidelity_on(data) == 1


class Gate(Crane):
    """Which of its three actions is allowed is a matter of chance, and any other is an error."""

    observation_space = spaces.Dict(
        front=Crane.observation_space["front"], action_mask=spaces.MultiBinary(3)
    )
    action_space = spaces.Discrete(3)

    def step(self, action):
        assert self._mask[action]
        return self._look(), 1.0, False, False, {}

    def _look(self):
        self._mask = np.eye(3, dtype=np.int8)[self.np_random.integers(3)]
        return {"front": super()._look()["front"], "action_mask": self._mask}


gymnasium.register("Gate-v0", Gate, max_episode_steps=10)


@pytest.mark.slow
def test_even_an_untrained_model_keeps_to_the_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(illustrations, "REPLAY_STEPS", 1)
    monkeypatch.setattr(illustrations, "TESTED_STATES", 1)
    env, data, out = f"{__name__}:Gate-v0", tmp_path / "steps", tmp_path / "model"
    protox_ray.record(env, lambda s: s["action_mask"].argmax(), out=data, steps=100, workers=0)
    run = protox_ray.fit_prototypes(
        data, env=env, out=out, encoder_steps=0, play_episodes=2, **SMALL
    )
    assert run["prototypes"]["return_mean"] == 10
    taken = protox_ray.load_trajectories(data).action
    np.testing.assert_array_equal(protox_ray.predict(out, data), taken)
    assert [protox_ray.explain(out, data, row)["action"] for row in range(4)] == list(taken[:4])
