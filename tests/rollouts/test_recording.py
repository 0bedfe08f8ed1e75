import io
from dataclasses import dataclass, field

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import protox_ray
from protox_ray.agents.policy import Agent, ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.progress import ignore
from protox_ray.rollouts.recording import RecordSettings, record
from tests.toys import QUIZ, slope


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    out = tmp_path_factory.mktemp("noisy")
    return pq.read_table(protox_ray.record(QUIZ, slope, out=out, steps=1990, noise=0.4, workers=0))


def test_whole_episodes_are_recorded_in_order_and_open_without_us(noisy):
    assert noisy["episode"].to_pylist() == np.repeat(range(100), 20).tolist()
    assert noisy["step"].to_pylist() == list(range(20)) * 100
    assert noisy["truncated"].to_pylist() == ([False] * 19 + [True]) * 100


def test_under_noise_the_label_stays_the_agents_choice(noisy):
    assert noisy["action"].to_pylist() == [slope(s) for s in noisy["observation"].to_pylist()]
    obeyed = noisy["action"].to_numpy() == noisy["executed_action"].to_numpy()
    assert obeyed.mean() == pytest.approx(0.8, abs=0.03)  # half of the random actions agree
    assert np.array_equal(noisy["reward"], obeyed)


def lean(state):
    return int(state[2] > 0)


@pytest.mark.parametrize("seeds", [[76, 42], "76, 42", np.array([76, 42]), 76, range(40, 44)])
def test_seeds_give_exactly_those_episodes_of_evaluate(tmp_path, seeds):
    played = protox_ray.evaluate("CartPole-v1", lean, seed=40, episodes=40, workers=0)["returns"]
    data = protox_ray.load_trajectories(
        protox_ray.record("CartPole-v1", lean, out=tmp_path, seeds=seeds, workers=0)
    )
    wanted = [76, 42] if isinstance(seeds, str) else np.ravel(seeds).tolist()
    assert np.bincount(data.episode).tolist() == [played[seed - 40] for seed in wanted]
    starts = [gymnasium.make("CartPole-v1").reset(seed=seed)[0] for seed in wanted]
    assert np.array_equal(data.observation[data.step == 0], starts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": []}, "at least one seed"),
        ({"seeds": [3, 3]}, "none twice"),
        ({"seeds": "3,x"}, "Can't use 'x' for seeds"),
        ({"seeds": -1}, "Can't use -1 for seeds"),
        ({"seeds": 3, "steps": 100}, "leave out steps"),
        ({"seeds": 3, "noise": 0.1}, "leave out noise"),
    ],
)
def test_seeds_that_cannot_be_meant_are_refused(settings, message):
    with pytest.raises(protox_ray.ProtoxError, match=message):
        protox_ray.record(QUIZ, slope, workers=0, **settings)


@dataclass
class Glancing(ScoringPolicy):
    """Its actions follow from the pixels. With `wobble`, its scores depend on the batch too."""

    wobble: float = 0
    batches: list = field(default_factory=list)
    actions = Choice.among(range(6))

    def scores(self, states, masks=None):
        self.batches.append(len(states))
        sums = states.reshape(len(states), -1).sum(axis=1, keepdims=True)
        return np.sin(sums * np.arange(1, 7)) + self.wobble * len(states)


def pong(policy, workers, steps=1, cpus=1, **env):
    pytest.importorskip("ale_py")
    spec = EnvSpec(id="ALE/Pong-v5", args={"max_episode_steps": 160}, **env)
    agent = Agent(policy, inspect_env(spec), None)
    return pa.concat_tables(record(agent, RecordSettings(steps=steps), 0, workers, ignore, cpus))


@pytest.mark.parametrize(("wobble", "widest"), [(0, 3), (1e-6, 1)])
def test_games_go_side_by_side_only_where_that_changes_nothing(wobble, widest):
    policy = Glancing(wobble)
    together = pong(policy, map, steps=120)
    assert together.equals(pong(Glancing(wobble), map, steps=120, cpus=50))
    assert policy.batches[10] == widest
    assert len(together) <= sum(policy.batches) < len(together) + 10  # no game was played in vain


@pytest.mark.parametrize(("steps", "width"), [(300, 1), (800, 4), (5000, 10)])
def test_episodes_of_numbers_go_side_by_side_in_groups_that_no_worker_decides(steps, width):
    agent, widths = open_agent(AgentSpec(source=slope), EnvSpec(id=QUIZ)), set()

    def watched(function, tasks):
        for task in tasks:
            if not isinstance(task, str):  # as the environment's trial is
                widths.add(len(task.episodes))
            yield function(task)

    alone, shared = (
        pa.concat_tables(record(agent, RecordSettings(steps=steps), 0, watched, ignore, cpus))
        for cpus in (1, 50)
    )
    assert (widths, len(alone)) == ({width}, steps)
    assert alone.equals(shared)


def test_workers_share_the_games_that_are_needed_and_play_their_share_side_by_side():
    widths = []

    def watched(function, tasks):
        for task in tasks:
            widths.append(len(task.episodes))
            yield function(task)

    shared = pong(Glancing(), watched, steps=330, cpus=2)
    assert widths[:2] == [2, 3]
    assert sum(widths) == len(shared["episode"].unique())


@pytest.mark.parametrize("preprocessing", [{}, {"atari": "sb3", "stack": 4}])
def test_a_games_quick_recording_holds_what_the_general_one_does(preprocessing):
    quick = pong(Glancing(), map, preprocessing=preprocessing)
    general = pong(Glancing(), map, preprocessing=preprocessing, wrappers=["gymnasium:Wrapper"])
    assert quick.drop_columns("colour").equals(general.drop_columns("colour"))
    pictures = [
        [Image.open(io.BytesIO(cell)).convert("RGB") for cell in table["colour"].to_pylist()]
        for table in (quick, general)
    ]
    assert np.array_equal(*pictures)
