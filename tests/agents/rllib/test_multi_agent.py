"""A checkpoint with several policies plays each seat as RLlib's own env runner does."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

import protox_ray
from protox_ray import ProtoxError
from tests.agents.made import shake
from tests.envs.teams.games import Gifts, act, in_rllib, mean_returns
from tests.toys import QUICK

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # RLlib's own deprecations
evaluate = partial(protox_ray.evaluate, workers=0, episodes=4)


class Signs(MultiAgentEnv):
    """The seats 0 and 1 move in turn, and each earns its action times the first number it sees."""

    def __init__(self, config=None):
        super().__init__()
        config = config or {}
        self.agents = self.possible_agents = [0, 1]
        sizes, self.turns = (2, config.get("size", 2)), config.get("turns", 10)
        self.observation_spaces = {s: spaces.Box(-1, 1, (n,)) for s, n in enumerate(sizes)}
        takes = spaces.Box(0, 4, (1,)) if config.get("continuous") else spaces.Discrete(3)
        self.action_spaces = dict.fromkeys(self.agents, takes)

    def _show(self):
        shapes = {seat: space.shape for seat, space in self.observation_spaces.items()}
        self.shown = {s: self.rng.uniform(-1, 1, n).astype("f4") for s, n in shapes.items()}
        return self.shown if self.turn == self.turns else {self.turn % 2: self.shown[self.turn % 2]}

    def reset(self, *, seed=None, options=None):
        self.rng, self.turn = np.random.default_rng(seed or 0), 0
        return self._show(), {}

    def step(self, actions):
        rewards = {s: float(np.sum(action) * self.shown[s][0]) for s, action in actions.items()}
        self.turn += 1
        return self._show(), rewards, {"__all__": self.turn == self.turns}, {"__all__": False}, {}


def save(folder, args, mapping=lambda seat, episode, **_: f"p{seat}", connector=None, **model):
    """Save a checkpoint, and give each seat's return in RLlib's own play of the seed 0."""
    from ray.rllib.algorithms.ppo import PPOConfig

    algorithm = (
        PPOConfig()
        .environment(Signs, env_config=args)
        .env_runners(num_env_runners=0, env_to_module_connector=connector)
        .multi_agent(policies={"p0", "p1"}, policy_mapping_fn=mapping)
        .training(num_epochs=1, minibatch_size=16, train_batch_size_per_learner=40)
        .rl_module(model_config={"fcnet_hiddens": [8]} | model)
        .debugging(seed=0, log_sys_usage=False)
        .build_algo()
    )
    try:
        runner, learnt = algorithm.env_runner, algorithm.learner_group._learner.module
        if connector:
            algorithm.train()
        for module in learnt.values():
            shake(module)
        for weights in learnt["p1"].parameters():  # or the two would be alike
            weights.data = weights.data.flip(0)
        runner.module.set_state(learnt.get_state(inference_only=True))
        algorithm.save_to_path(str(folder))
        for each in runner._env_to_module.connectors:
            each._update_stats = False
        (episode,) = runner.sample(num_episodes=1, explore=False)
        return [episode.agent_episodes[seat].get_return() for seat in (0, 1)]
    finally:
        algorithm.stop()


def filtering(*_, **__):
    from ray.rllib.connectors.env_to_module import MeanStdFilter

    return MeanStdFilter(multi_agent=True)


CASES = {
    "unlike seats": ({"size": 3}, {}),
    "filtered": ({"continuous": True}, {"connector": filtering}),
    "recurrent": ({"continuous": True}, {"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 4}),
}


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("case", CASES)
def test_each_seat_is_played_by_its_own_policy(tmp_path, case):
    args, options = CASES[case]
    theirs = save(tmp_path, args, **options)
    play = partial(evaluate, {"id": Signs, "args": args}, {"source": tmp_path, "trust": True})
    assert play()["returns"][0] == pytest.approx(np.mean(theirs), abs=1e-4)
    assert play(seats=1)["returns"][0] == pytest.approx(theirs[1], abs=1e-4)


@pytest.mark.usefixtures("cluster")
def test_each_policy_gets_a_tree_and_the_two_play_together(tmp_path):
    save(tmp_path / "agent", {"size": 3})
    env = {"id": Signs, "args": {"size": 3}}
    agent = {"source": tmp_path / "agent", "trust": True}
    fit = partial(protox_ray.fit_tree, env, agent, **QUICK | {"workers": 0})
    with pytest.raises(ProtoxError, match="one kind at a time: --seats 0 or --seats 1"):
        fit(out=tmp_path / "both")
    for seat in "01":
        assert fit(seats=seat, out=tmp_path / seat)["tree"]["fidelity"] > 0.85
    together = evaluate(env, tmp_path / "0", seats=0, others=tmp_path / "1")
    assert together["lengths"] == [5] * 4


@pytest.mark.usefixtures("cluster")
def test_a_seat_whose_policy_changes_by_episode_needs_one_to_be_named(tmp_path):
    save(tmp_path, {}, mapping=lambda seat, episode, **_: f"p{hash(episode.id_) % 2}")
    agent = {"source": tmp_path, "trust": True}
    with pytest.raises(ProtoxError, match="--agent-arg policy=p0"):
        evaluate(Signs, agent)
    first, second = (evaluate(Signs, agent | {"policy": name}) for name in ("p0", "p1"))
    assert first["returns"] != second["returns"]
    with pytest.raises(ProtoxError, match="has several agents, and CartPole-v1 has only one"):
        evaluate("CartPole-v1", agent)


def test_rllibs_form_of_a_game_gives_the_same_returns():
    wanted = mean_returns(Gifts(), range(4), lambda seat: act)
    assert evaluate(partial(in_rllib, Gifts), act)["returns"] == pytest.approx(wanted)
    assert evaluate({"id": Signs, "args": {"turns": 3}}, lambda seen: 1)["lengths"] == [3] * 4
