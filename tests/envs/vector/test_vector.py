"""Each kind of vector environment gives the episodes that its copies have, and no others."""

from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.filming import film
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.seeds import DataSplit, episode_seeds
from tests.distributed.toys import rows
from tests.envs.vector.fleets import FLEETS, Countdown, Tightropes, balance, length_of
from tests.rollouts.plain import plain_loop
from tests.rollouts.test_trial import elsewhere
from tests.toys import QUICK, stump
from tests.toys import balance as balance_pole

each_fleet = pytest.mark.parametrize("fleet", FLEETS.values(), ids=FLEETS)
evaluate = partial(protox_ray.evaluate, workers=0)
TIGHTROPES = "tests.envs.vector.fleets:Tightropes"


def runner(env, workers=map):
    return Runner(inspect_env(EnvSpec.parse(env)), workers, StepBudget())


@each_fleet
@pytest.mark.parametrize("live", [False, True], ids=["made", "live"])
def test_no_step_lands_in_the_wrong_episode_and_short_ones_are_not_favoured(fleet, live):
    result = evaluate(fleet() if live else fleet, lambda seen: 1, episodes=11, seed=2)
    lengths = [length_of(seed) for seed in range(2, 13)]
    assert (result["lengths"], result["returns"]) == (lengths, [2 * n for n in lengths])
    assert result["endings"] == [("truncated", "terminated")[n % 2] for n in lengths]
    assert result["is_success"] == [n % 2 == 1 for n in lengths]
    assert result["cautions"] == []


class LastSteps:
    def __init__(self, count):
        self._found = [None] * count

    def read(self, step):
        assert np.isnan(step.info.numbers("fresh")).all()
        assert np.array_equal(~np.isnan(step.info.numbers("is_success")), step.ended)
        states, _ = step.last_states()
        for row, state in zip(np.flatnonzero(step.ended), states.tolist(), strict=True):
            self._found[step.episodes[row]] = state, step.info.of(row)["last"]["length"]

    def finish(self):
        return self._found


@each_fleet
def test_a_reader_gets_each_episodes_own_last_state_and_info(fleet):
    (episodes,) = runner(fleet).play([None], range(8), reader=LastSteps)
    assert [e.notes for e in episodes] == [([0, n], n) for n in map(length_of, range(8))]


@each_fleet
@pytest.mark.parametrize("masked", ["method", "info"])
def test_masks_reach_the_agent_and_bind_the_copies_that_wait(fleet, masked):
    def agent(seen, mask):
        return int(np.flatnonzero(mask)[-1])

    single = evaluate(partial(Countdown, masked), agent, episodes=7)
    assert evaluate(partial(fleet, masked=masked), agent, episodes=7) == single


@pytest.mark.parametrize("fleet", [FLEETS["NEXT_STEP"], FLEETS["sb3"]])
def test_a_film_shows_its_own_copy_and_never_the_next_episode(fleet):
    spec = EnvSpec.parse(partial(fleet, render_mode="rgb_array"))
    single, vector = (
        film(open_agent(AgentSpec(source=balance), env), 5, range(9)).frames
        for env in (EnvSpec.parse(Countdown), spec)
    )
    assert len(vector) >= length_of(5)
    assert vector == single[: len(vector)]


@pytest.mark.parametrize(
    "agent", [lambda seen: (seen[:, 0] > 2).long(), lambda seen: (seen[:, 0] > 2).astype(int)]
)
def test_a_function_of_tensors_gets_them_and_one_of_arrays_gets_those(agent):
    result = evaluate(FLEETS["torch"], {"source": agent, "batched": True}, episodes=7)
    plain = plain_loop(Countdown(), lambda seen: int(seen[0] > 2), range(7))
    assert result["returns"] == plain["returns"]


def test_a_function_of_batches_that_is_not_declared_so_gets_the_flag():
    with pytest.raises(ProtoxError, match=r"IndexError.*batched=true"):
        evaluate(TIGHTROPES, lambda seen: seen[:, 0] < 0)


def test_an_episode_that_depends_on_the_other_copies_is_replayed_by_its_seed_alone():
    tree = stump([-1], 0, 0, 1)
    (whole,) = runner(TIGHTROPES).returns([tree], range(32))
    apart = runner(TIGHTROPES, elsewhere)
    assert [apart.returns([tree], [seed]).item() for seed in range(32)] == whole.tolist()
    assert len(set(whole)) == 32


def test_seeds_in_any_order_take_one_task_for_each_batch_and_come_back_in_that_order():
    counts, seeds = [], [9, 2, 8, 1, 10, 3]

    def counting(function, tasks):
        counts.append(len(tasks))
        return map(function, tasks)

    (episodes,) = runner(FLEETS["NEXT_STEP"], counting).play([None], seeds)
    assert [(e.seed, e.steps) for e in episodes] == [(seed, length_of(seed)) for seed in seeds]
    assert counts[-1] == 2


@pytest.mark.slow
@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize(
    "env", [TIGHTROPES, Tightropes(), Tightropes(seeded=False)], ids=["named", "live", "unseeded"]
)
def test_the_episodes_are_the_same_with_and_without_workers(env):
    here, spread = (evaluate(deepcopy(env), balance, episodes=40, workers=n) for n in (0, 2))
    assert here == spread


def test_a_vector_environment_that_takes_no_seed_never_repeats_a_batch():
    playing = runner({"id": TIGHTROPES, "args": {"seeded": False}}, elsewhere)
    assert len(set(playing.returns([None], range(64))[0])) == 64
    assert not playing.interface.follows_seed


def test_a_splits_seeds_fill_whole_batches_that_no_other_split_has():
    seeds = {split: episode_seeds(0, split, 600, copies=6) for split in DataSplit}
    assert len({seed // 6 for split in DataSplit for seed in seeds[split]}) == 300
    assert episode_seeds(0, DataSplit.TEST, 9, 4, copies=6) == seeds[DataSplit.TEST][4:13]
    assert max(map(max, seeds.values())) < 2**31


def test_a_time_limit_and_a_wrapper_of_either_kind_apply():
    wrappers = [
        {"name": "gymnasium.wrappers.vector:ClipReward", "args": {"max_reward": 1.5}},
        {"name": "tests.envs.worlds:Scaled", "args": {"by": -1}},
    ]
    env = {"id": FLEETS["NEXT_STEP"], "args": {"max_episode_steps": 3}, "wrappers": wrappers}
    result = evaluate(env, balance, episodes=7)
    assert result["returns"] == [1.5 * min(3, length_of(seed)) for seed in range(7)]


def test_a_recording_has_the_episodes_that_evaluate_played(tmp_path):
    protox_ray.record(TIGHTROPES, balance, out=tmp_path, seeds=[20, 3, 17], workers=0)
    table = rows(tmp_path).group_by("episode", use_threads=False).aggregate([("reward", "sum")])
    returns = evaluate(TIGHTROPES, balance, episodes=21)["returns"]
    assert table["reward_sum"].to_pylist() == pytest.approx([returns[i] for i in (20, 3, 17)])


def test_a_tree_is_found_in_a_vector_environment(tmp_path):
    result = protox_ray.fit_tree(TIGHTROPES, balance, out=tmp_path, depth=1, **QUICK)
    assert result["tree"]["fidelity"] > 0.99


def test_a_live_normaliser_learns_nothing_and_does_not_scale_the_returns():
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(FLEETS["sb3"]())
    with pytest.raises(ProtoxError, match="start afresh"):
        evaluate(env, balance)
    env.reset()
    count = env.obs_rms.count
    assert evaluate(env, lambda _: 0, episodes=4)["returns"] == list(map(length_of, range(4)))
    assert (env.obs_rms.count, env.training) == (count, True)


def test_a_model_in_its_own_wrapped_environment_sees_what_it_saw_in_training():
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    env = VecNormalize(VecFrameStack(make_vec_env("Pendulum-v1", 2), 2))
    model = PPO("MlpPolicy", env, n_steps=8, batch_size=16, n_epochs=1, seed=0).learn(16)
    ours = evaluate(env, model, episodes=2)["returns"]
    env.training = env.norm_reward = False
    env.seed(0)
    seen, totals = env.reset(), 0
    for _ in range(200):
        seen, rewards, _, _ = env.step(model.predict(seen, deterministic=True)[0])
        totals += rewards.astype(float)
    assert ours == pytest.approx(totals, rel=1e-4)


@pytest.mark.parametrize("fail", ["terminated", "info.fell"])
def test_an_audit_counts_what_evaluate_plays_and_replays_its_failures(fail, tmp_path):
    endings = evaluate(TIGHTROPES, balance, episodes=40)["endings"]
    few = {"episodes": 40, "out": tmp_path, "workers": 0}
    audit = protox_ray.audit(TIGHTROPES, balance, fail=fail, **few)["audit"]
    assert audit["failures"] == endings.count("terminated") > 0
    assert {episode["replay"] for episode in audit["decisive"]} == {"replays"}


def test_training_refuses_an_environment_that_it_would_have_to_share(tmp_path):
    with pytest.raises(ProtoxError, match="Give a function that makes a new one"):
        protox_ray.train(Tightropes(), out=tmp_path, steps=100, workers=0)


def test_gymnasiums_own_vector_of_a_task_has_the_episodes_of_the_task():
    env = gymnasium.make_vec("CartPole-v1", 3, "sync")
    vector, single = (
        evaluate(e, lambda s: int(s[2] > 0), episodes=7) for e in (env, "CartPole-v1")
    )
    assert vector["returns"] == single["returns"]


@pytest.mark.slow
@pytest.mark.parametrize("agent", [balance_pole, lambda seen: int(seen[2] > 0)])
def test_an_envpool_has_the_episode_of_each_seed_however_many_copies_it_has(agent):
    envpool = pytest.importorskip("envpool")
    plain = []
    for seed in range(5):
        pool, total, over = envpool.make_gymnasium("CartPole-v1", seed=seed), 0, False
        seen, _ = pool.reset()
        while not over:
            seen, reward, terminated, truncated, _ = pool.step(np.array([agent(seen[0])]))
            total, over = total + reward[0], terminated[0] or truncated[0]
        plain.append(total)
    for env in ("envpool:CartPole-v1", envpool.make_gymnasium("CartPole-v1", num_envs=3)):
        assert evaluate(env, agent, episodes=5)["returns"] == plain


@pytest.mark.parametrize(
    "env",
    [
        partial(gymnasium.make_vec, "CartPole-v1", 2),
        {"id": "CartPole-v1", "args": {"render_mode": "rgb_array"}},
    ],
    ids=["vector", "rendered"],
)
def test_a_registered_task_keeps_its_threshold_in_a_form_that_pays_the_same(env):
    assert inspect_env(EnvSpec.parse(env)).reward_threshold == 475
