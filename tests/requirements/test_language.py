"""The rule language: what a text means, what is refused, and that nothing else ever happens."""

import operator
import pickle
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.actions import Choice, Choices, Quantities
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.live import Live
from protox_ray.envs.observations.spaces import features_of, plain_features
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.requirements import (
    Names,
    Steps,
    check_condition,
    check_rule,
    info_columns,
    read_condition,
    read_rule,
    rules_in,
)
from protox_ray.rollouts.views import viewed

ACTIONS = Choice(names=("idle", "pass", "push left"), values=(0, 1, 2))
NAMES = Names(plain_features(["soc", "car.speed", "x[0]", "price (€)", "µ"]), ACTIONS)


def steps_with(soc, dtype=float, **fields):
    states = np.zeros((len(soc), 5), dtype)
    states[:, 0], states[:, 1:] = soc, [1, 2, 3, 4]
    return Steps(np.arange(len(soc)), states, **{k: _array(v) for k, v in fields.items()})


def _array(value):
    return value if isinstance(value, dict) else np.array(value)


def met(text, steps, names=NAMES):
    return read_condition(text, names).met(steps).astype(int).tolist()


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("soc < 0.1 and action == pass", [1, 0, 0]),
        ("action == `push left` or action is 'pass'", [1, 0, 1]),
        ("action in (idle, pass)", [1, 1, 0]),
        ("action not in [0]", [1, 0, 1]),
        ("idle == action", [0, 1, 0]),
        ("0.1 < soc ≤ 1/2", [0, 1, 0]),
        ("abs(soc - car.speed) * x[0] > `price (€)` - µ / 2", [1, 0, 0]),
        ("not -soc >= −0.5  # a comment", [0, 0, 1]),
        ("step == 1 or reward < 0", [0, 1, 1]),
        ("terminated", [0, 0, 1]),
        ("truncated == False and soc != 0.5", [1, 0, 1]),
        ("return<5", [0, 0, 1]),
        (" + ".join(["soc"] * 100) + " > 60", [0, 0, 1]),
    ],
)
def test_a_condition_is_met_in_the_steps_that_it_describes(text, wanted):
    steps = steps_with(
        [0.05, 0.5, 0.9],
        actions=[1, 0, 2],
        reward=[1, 1, -1],
        total=[1, 2, 1],
        terminated=[False, False, True],
        truncated=[False] * 3,
    )
    assert met(text, steps) == wanted


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("never sco < 0.1", "Did you mean soc"),
        ("never price > 1", "Did you mean `price (€)`"),
        ("never action == idel", "Did you mean idle"),
        ("never action == 7", "is never 7"),
        ("never idle", "Write action == idle"),
        ("never action", "Compare action with one of idle, pass, `push left`"),
        ("nevr soc < 0.1", "Did you mean 'never'"),
        ("soc < 0.1", "Begin it with never"),
        ("return > soc", "Begin it with never"),
        ("never", "no condition"),
        ("never soc = 1", "Write =="),
        ("never soc < 0.1 & terminated", "Write and"),
        ("never soc ** 2 > 1", "whole condition"),
        ("never soc < 1e999", "too large"),
        ("never soc / (1 - 1) > 1", "divides by zero"),
        ("never 1 < 2", "two constants"),
        ("never soc + 1", "neither true nor false"),
        ("never __import__('os')", "only function is abs"),
        ("never soc > 0 in 101%", "at most 100%"),
        ("mean reward > 1", "like `mean return >= 70`"),
        ("mean return > 1 in 5%", "takes no share"),
        ("never " + "(" * 21 + "soc > 0" + ")" * 21, "limit of 20"),
        ("never " + "not " * 21 + "soc > 0", "limit of 20"),
        ("never " + "-" * 900 + "soc > 0", "limit of 20"),
        ("never " + "soc > 0 or " * 100 + "soc > 0", "limit is 1,000"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(text, said):
    with pytest.raises(ProtoxError) as refusal:
        read_rule(text, NAMES)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "kind", "share", "sentence"),
    [
        ("never terminated", "never", None, "In no step of any episode: terminated."),
        ("always soc > 0 in 99.9%", "always", 0.999, "In every step of at least 99.9% of"),
        ("eventually action in (1, 2) in 95 %", "eventually", 0.95, "In some step of at least"),
        ("return >= 200 in 100%", "always", None, "In every episode: return >= 200."),
        ("mean return >= 70 # a year ago", "mean", None, "the mean return >= 70."),
    ],
)
def test_a_rule_has_a_kind_a_share_and_a_sentence(text, kind, share, sentence):
    rule = pickle.loads(pickle.dumps(read_rule(check_rule(text), NAMES)))
    assert (rule.kind, rule.share) == (kind, share and pytest.approx(share))
    assert sentence in rule.sentence


def test_a_file_has_a_rule_to_a_line():
    text = "\ufeff# ours\nnever `a#b` > 1 # why\r\n\n always terminated\n"
    assert rules_in(text) == ["never `a#b` > 1", "always terminated"]


def test_a_last_state_counts_where_no_action_is_needed():
    last = steps_with([0.05])
    for text, wanted in [
        ("never soc < 0.1", True),
        ("never soc < 0.1 or action == idle", True),
        ("always soc > 0.1 and reward > 0", True),
        ("eventually soc < 0.1", True),
        ("never soc < 0.1 and action == idle", False),
        ("never soc < 0.1 and not terminated", False),
        ("always action == idle", False),
        ("always info.safe", False),
        ("return > 5", False),
    ]:
        assert read_rule(text, NAMES).decides(last).tolist() == [wanted], text


def test_the_return_is_judged_at_the_end_alone():
    steps = steps_with([0] * 3, total=[1, 2, 9], terminated=[0, 1, 0], truncated=[0, 0, 1])
    assert read_rule("return >= 5", NAMES).decides(steps).tolist() == [False, True, False]


def test_nan_never_lets_a_rule_pass():
    steps = steps_with([np.nan], actions=[0])
    for text in ("never soc < 0", "never not soc < 0", "always soc < 0", "eventually soc != 0"):
        rule = read_rule(text, NAMES)
        assert rule.broken(rule.decides(steps)).all(), text
    assert not read_rule("never soc < 0 and action == pass", NAMES).decides(steps).any()


@pytest.mark.parametrize("order", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_a_float32_reading_is_compared_as_numpy_does(order):
    sign = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}[order]
    declared = Names(NAMES.features, ACTIONS, float32=frozenset({0}))
    for limit in (0.1, 0.4, 0.7):
        at = np.float32(limit)
        soc = np.array([np.nextafter(at, 0), at, np.nextafter(at, 1)], np.float32)
        wanted = getattr(operator, order)(soc, limit).tolist()
        assert met(f"abs(soc) {sign} {limit}", steps_with(soc, np.float32)) == wanted
        assert met(f"soc {sign} {limit}", steps_with(soc), declared) == wanted
        wide = getattr(operator, order)(soc.astype(float), limit).tolist()
        assert met(f"soc {sign} {limit}", steps_with(soc)) == wide


class Shop(gymnasium.Env):
    observation_space = spaces.Dict(
        day=spaces.Discrete(3, start=1),
        stock=spaces.Box(0, 1, (2,)),
        wide=spaces.Box(0, 1, (), np.float64),
    )
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        return {"day": 1, "stock": np.zeros(2, np.float32), "wide": np.zeros(())}, {}


def test_categories_parts_and_earlier_steps_go_by_their_names():
    spec = EnvSpec(
        id=Live.of(Shop), feature_names={"day": ["Fri", "Sat", "Sun"]}, action_names=["open", "buy"]
    )
    names = Names.of(viewed(inspect_env(spec), None, 1))
    assert names.float32 == {3, 4, 9, 10}
    now = np.hstack([np.eye(3), [[0, 0.5, 0]] * 3])
    steps = Steps(np.arange(3), np.hstack([now, now[::-1]]), actions=np.array([[0, 2]] * 3))
    assert met("day in {Sat, Sun} and buy == 2 and not open", steps, names) == [0, 1, 1]
    assert met("day > 2 or `day=Fri`", steps, names) == [1, 0, 1]
    assert met("day[t-1] == Sun and stock[1][t-1] > action[0]", steps, names) == [1, 0, 0]
    with pytest.raises(ProtoxError, match="has parts: open, buy"):
        read_condition("action == 1", names)


def test_a_name_with_two_meanings_is_refused_until_it_has_one():
    push = Quantities(names=("torque",), low=(-1,), high=(1,))
    names = Names(plain_features(["torque"]), push)
    steps = Steps(np.arange(1), np.array([[1.0]]), actions=np.array([[-1.0]]))
    with pytest.raises(ProtoxError, match=r"write action\.torque"):
        read_condition("torque > 0", names)
    assert met("`torque` > 0 > action.torque == action", steps, names) == [1]


def with_infos(text, infos):
    condition = read_condition(check_condition(text), NAMES)
    return condition, steps_with([0] * len(infos), info=info_columns(condition.info_keys, infos))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("info:lost ball", {"lost ball": 1}),
        ("info: TimeLimit.truncated", {"TimeLimit.truncated": np.array(True)}),
        ("info:hit and soc < 1", {"hit": np.array([0, 1])}),
        ("info['hit']", {"hit": "wall"}),
        ("info.car.at[1] <= 0.1", {"car": {"at": np.float32([5, 0.1])}}),
        ("info.cause == wall", {"cause": " Wall"}),
        ("info.cause not in (goal, 'time up')", {"cause": "wall"}),
        ("info.speed < 1", {"speed": np.nan}),
    ],
)
def test_a_test_of_the_info_is_false_where_the_key_is_absent(text, value):
    condition, steps = with_infos(text, [{}, value, dict.fromkeys(value)])
    assert condition.met(steps).tolist() == [False, True, False]
    condition.check_seen(condition.seen(steps))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("info.crash", "Did you mean crashed"),
        ("info.cause == wal", "Did you mean 'wall'"),
        ("info.crashed == sco", "holds numbers"),
        ("info.cause > 1", "isn't one number"),
        ("info.at > 1", r"info\.at\[0\]"),
    ],
)
def test_what_only_play_can_show_to_be_a_mistake_is_refused_then(text, said):
    info = {"crashed": False, "cause": "wall", "at": np.zeros(2)}
    condition, steps = with_infos(text, [info])
    with pytest.raises(ProtoxError, match=said):  # noqa: PT012
        condition.met(steps)
        condition.check_seen(condition.seen(steps), info)


def test_a_log_is_judged_by_its_columns():
    names = Names(columns={"reward": False, "alarm": False, "outcome": True}, outcomes=("step",))
    columns = {
        "reward": np.array([1, np.nan, -1]),
        "alarm": np.array([0, 0, 1]),
        "outcome": np.array(["ok", "Overheat", "ok"], object),
    }
    steps = Steps(np.arange(3), columns=columns)
    assert met("outcome == overheat", steps, names) == [0, 1, 0]
    assert met("reward < 0 and not alarm", steps, names) == [0, 1, 0]
    absent = read_condition("outcome == fire", names)
    assert absent.check_seen(absent.seen(steps)) == ["outcome was never fire, only ok, overheat."]
    with pytest.raises(ProtoxError, match="holds words"):
        read_condition("outcome > 1", names)


def random_condition(rng, depth):
    def term(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(["a", "b", "action[0]", "reward", str(rng.randint(-4, 4) / 2)])
        form = rng.choice(["abs({})", "-({})", "({} + {})", "{} - {}", "{} * {}"])
        return form.format(term(depth - 1), term(depth - 1))

    if depth == 0 or rng.random() < 0.3:
        return f"a + {term(2)} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {term(2)}"
    form = rng.choice(["not {}", "({} or {})", "{} and {}", "{} or not ({})"])
    return form.format(random_condition(rng, depth - 1), random_condition(rng, depth - 1))


def test_random_conditions_mean_what_they_do_in_python():
    rng, rows = random.Random(0), np.random.default_rng(0).integers(-2, 3, (20, 4)).astype(float)
    names = Names(plain_features("ab"), Choices.among([range(-2, 3)]))
    steps = Steps(np.arange(20), rows[:, :2], actions=rows[:, 2:3], reward=rows[:, 3])
    for _ in range(200):
        text = random_condition(rng, 3)
        code = compile(text, "condition", "eval")
        wanted = [eval(code, {"a": a, "b": b, "action": [u], "reward": r}) for a, b, u, r in rows]
        assert met(text, steps, names) == wanted, text


PIECES = (
    "soc action idle day x[0] info.a info: return step abs and or not in is if lambda for "
    "True None ( ) ( ) [ ] { } , . : < <= == != = + - * / ** % ~ ` ' \" \\ # 0 1 2.5 1e400 "
    "07 1_ 0x1 1j 99% \0 \n é ² \ud800 never"
)
SOUND = ("soc < 1 and action in ( idle , 1 )", "abs ( x[0] ) > 2 * step", "day == 1 or info.a")


def test_any_text_is_judged_or_refused():
    names = Names((*NAMES.features[:3], *features_of(spaces.Dict(day=spaces.Discrete(2)))), ACTIONS)
    flags = {"terminated": [True], "truncated": [False], "total": [0], "actions": [0]}
    rng, judged = random.Random(0), 0
    for _ in range(8000):
        words = rng.choice(SOUND).split()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(words))
            words[at : at + rng.randint(0, 2)] = rng.choices(PIECES.split(" "), k=rng.randint(1, 2))
        start, space = rng.choice(["never ", "mean ", "always ", ""]), rng.choice([" ", " ", ""])
        try:
            rule = read_rule(start + space.join(words), names)
            info = info_columns(rule.condition.info_keys, [{"a": 1}])
            assert rule.decides(steps_with([0], info=info, **flags)).shape == (1,)
            judged += 1
        except ProtoxError:
            pass
    assert judged > 50
