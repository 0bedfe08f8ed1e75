"""A game gives the returns that its library's own loop does, in whichever seats are asked for."""

from functools import partial

import pytest
from mpe2 import simple_adversary_v3, simple_spread_v4

import protox_ray
from protox_ray import ProtoxError
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.changes import Changed, Dropout
from protox_ray.rollouts.episodes import play
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.rollouts.seats import SeatSteps
from protox_ray.trees.search.teacher import teaching
from tests.envs.teams.games import Gifts, Shifts, act, lazy, mean_returns
from tests.rollouts.test_trial import elsewhere

evaluate = partial(protox_ray.evaluate, workers=0, episodes=6)
SEEDS = range(6)


def opened(env, agent=act):
    return open_agent(AgentSpec.parse(agent), EnvSpec.parse(env))


@pytest.mark.parametrize("kind", [Shifts, Gifts])
@pytest.mark.parametrize("form", ["name", "class", "object"])
def test_a_return_is_the_mean_over_the_seats_that_were_in_the_game(kind, form):
    env = {"name": f"tests.envs.teams.games:{kind.__name__}", "class": kind, "object": kind()}[form]
    result = evaluate(env, act)
    assert result["returns"] == pytest.approx(mean_returns(kind(), SEEDS, lambda seat: act))
    assert result["episodes"] == 6
    assert set(result["endings"]) == {"truncated" if kind is Shifts else "terminated"}


@pytest.mark.parametrize(
    ("kind", "seats"), [(Shifts, "steady"), (Shifts, "early,late"), (Gifts, "b"), (Gifts, "c,a")]
)
def test_the_others_play_the_rest_and_their_rewards_dont_count(kind, seats):
    result, own = evaluate(kind, act, seats=seats, others=lazy), seats.split(",")
    wanted = mean_returns(kind(), SEEDS, lambda seat: act if seat in own else lazy, own)
    assert result["returns"] == pytest.approx(wanted)
    assert not any("--others" in caution for caution in result["cautions"])


def test_each_other_seat_may_have_its_own_player_and_by_default_has_the_agent():
    players = {"a": act, "b": lazy, "c": lambda seen: 2}
    result = evaluate(Gifts, act, seats="a", others={"b": lazy, "c": players["c"]})
    assert result["returns"] == mean_returns(Gifts(), SEEDS, players.get, ["a"])
    alone = evaluate(Gifts, act, seats="a")
    assert alone["returns"] == mean_returns(Gifts(), SEEDS, lambda seat: act, ["a"])
    assert any("also played b, c" in caution for caution in alone["cautions"])


def test_random_others_keep_to_their_masks_and_follow_the_seed():
    assert evaluate(Shifts, act, seats="steady", others="random")["lengths"] == [6] * 6
    first, again = (evaluate(Gifts, lazy, seats="a", others="random") for _ in range(2))
    assert first["returns"] == again["returns"]
    assert len(set(first["returns"])) > 1


def test_workers_play_the_same_games_with_their_own_copies_of_the_others():
    agent = opened({"id": Gifts, "seats": "a", "others": {"b": Counting(), "c": "random"}})
    runners = (Runner(agent.interface, workers, StepBudget()) for workers in (map, elsewhere))
    here, there = (runner.returns([agent.policy], range(12)).tolist() for runner in runners)
    assert here == there


def test_a_function_may_ask_for_its_seat():
    result = evaluate(Gifts, lambda seen, seat: "abc".index(seat))
    assert result["returns"] == pytest.approx([(6 + 4 + 2) / 3] * 6)


def test_a_turn_is_paid_all_that_came_until_the_next_and_the_last_all_that_came_after():
    class Reader:
        def __init__(self, count):
            self.seats, self.steps = SeatSteps(), []

        def read(self, step):
            for place, own in self.seats.completed_by(step):
                self.steps.append((place, own.seen.seat, own.time, *own.rewards, *own.terminated))

        def finish(self):
            return [sorted(self.steps)]

    agent = opened({"id": Gifts, "seats": "a,b"}, lambda seen, seat: 1 + (seat == "c"))
    (episode,) = play(agent.interface, agent.policy, [0], reader=Reader)
    assert episode.notes == [
        (0, "a", 0, 3, False),
        (1, "b", 0, 1 + 3, False),  # with what it was given before its first turn
        (2, "a", 1, 3, False),
        (3, "b", 1, 3, True),
        (4, "a", 2, 0, True),
    ]
    assert episode.total == (6 + 7) / 2


@pytest.mark.parametrize(("kind", "steps", "total"), [(Shifts, 2, 1.5), (Gifts, 3, 2)])
def test_a_time_limit_counts_rounds_and_pays_what_is_owed(kind, steps, total):
    result = evaluate({"id": kind, "args": {"max_episode_steps": 1}}, lambda seen: 1, episodes=1)
    assert (*result["lengths"], *result["endings"]) == (steps, "truncated")
    assert result["returns"] == pytest.approx([total])


class Counting:
    """Its action is the number of its own turns so far."""

    def reset(self):
        self.turns = 0

    def __call__(self, seen):
        self.turns += 1
        return (self.turns - 1) % 3


@pytest.mark.parametrize("seats", [None, ["a"]])
def test_each_seat_has_a_memory_of_its_own(seats):
    wanted = mean_returns(Gifts(), [0], lambda seat: lambda seen: int(seen[0]) // 3, seats)
    assert evaluate(Gifts, Counting(), seats=seats)["returns"] == pytest.approx(wanted * 6)


def test_a_function_with_one_memory_is_refused_several_seats():
    def remembering(seen):
        return 1

    remembering.reset = lambda: None
    with pytest.raises(ProtoxError, match="one memory, which several seats would share"):
        evaluate(Gifts, remembering)
    assert evaluate(Gifts, remembering, seats="a", others=lambda seen: 1)["returns"] == [4] * 6


def test_a_history_and_a_lost_observation_are_each_seats_own():
    teacher = teaching(opened(Gifts), None, 1, ())
    (episode,) = play(teacher.interface, teacher.policy, [0], traced=True)
    assert episode.trace.seats.tolist() == list("abcabca")
    assert episode.trace.states[:, 3].tolist() == [0, 1, 2, 0, 1, 2, 3]
    agent = opened(Gifts, lambda seen: int(seen[1]) - 1)
    stale = Changed(agent.policy, agent.interface, [Dropout(1)])
    (episode,) = play(agent.interface, stale, [0], traced=True, labeller=stale)
    assert episode.trace.labels.tolist() == [0, 1, 2, 0, 1, 2, 0]


def wander(seen):
    return int(abs(seen).sum() * 1000) % 5


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("mpe2.simple_spread_v4:parallel_env", simple_spread_v4.parallel_env),
        ("mpe2.simple_spread_v4:env", simple_spread_v4.env),
        ("mpe2.simple_adversary_v3:parallel_env", simple_adversary_v3.parallel_env),
    ],
)
def test_real_games_give_the_returns_of_a_plain_loop_even_with_unlike_seats(name, make):
    result = evaluate({"id": name, "args": {"max_cycles": 5}}, wander, episodes=2)
    wanted = mean_returns(make(max_cycles=5), [0, 1], lambda seat: wander)
    assert result["returns"] == pytest.approx(wanted)


def test_a_live_game_whose_copy_would_lose_a_change_is_refused():
    env = simple_spread_v4.parallel_env(max_cycles=3)
    assert evaluate(env, wander, episodes=1)["lengths"] == [9]
    env.unwrapped.local_ratio = 0.9
    with pytest.raises(ProtoxError, match="doesn't behave as it does"):
        evaluate(env, wander)


def test_a_game_that_declares_no_seats_gives_newcomers_to_the_agent():
    class Undeclared(Shifts):
        possible_agents = None

    wanted = mean_returns(Shifts(), SEEDS, lambda seat: act)
    assert evaluate(Undeclared, act)["returns"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Shifts, {"seats": "stedy"}, "no seat 'stedy'. Did you mean 'steady'"),
        (Shifts, {"others": lazy}, "leaves none for --others"),
        (Gifts, {"seats": "a", "others": {"b": lazy}}, "those that are left are b, c"),
        (
            Gifts,
            {"seats": "a", "others": "no.zip"},
            "In the seat b: no.zip doesn't exist",
        ),
        (Gifts, {"seats": "a", "others": lambda seen: 7}, "chose 7.* in the seat b"),
        ("CartPole-v1", {"seats": "a"}, "has one agent"),
        ({"id": Gifts, "seats": "a"}, {"seats": "b"}, "given twice"),
        ({"id": Gifts, "wrappers": ["gymnasium.wrappers:ClipReward"]}, {}, "is for one agent"),
    ],
)
def test_a_mistake_is_named(env, settings, message):
    with pytest.raises(ProtoxError, match=message):
        evaluate(env, act, **settings)
