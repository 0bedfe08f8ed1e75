"""Functions that take a mask, remember, or sample, and what `load_policy` gives."""

import os
import random
from collections import deque
from functools import partial
from itertools import count

import cloudpickle
import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError, load_policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.episodes import play
from tests.agents.exports import ECHO, ECHO_BEST, gate, returns
from tests.agents.graphs import save_linear
from tests.agents.made import trained, vector_of
from tests.envs.worlds import world
from tests.toys import QUIZ, named, slope, stump


def opened(function, env):
    return open_agent(AgentSpec.parse(function), EnvSpec.parse(env))


def highest(seen, mask):
    return np.flatnonzero(mask)[-1]


@pytest.mark.parametrize("inside", [False, True])
def test_a_function_gets_the_mask_if_it_has_a_parameter_for_it(inside):
    assert returns(gate(inside=inside), highest, 1) == [6]
    batched = {"source": lambda seen, *, mask: mask.sum(axis=1) - 1, "batched": True}
    assert returns(gate(inside=inside), batched, 1) == [6]


def test_the_mask_of_several_choices_has_their_flags_end_to_end():
    def act(seen, mask):
        return [highest(seen, mask[:2]), highest(seen, mask[2:])]

    assert returns(gate(parts=[2, 3]), act, 1) == [8]


def test_without_masks_everything_is_allowed_unless_the_parameter_has_a_default():
    assert returns(world(), highest, 1) == [20]
    assert returns(world(), lambda seen, mask=None: int(mask is None), 1) == [10]


def test_a_function_that_breaks_its_mask_is_refused_even_if_it_edits_that():
    def cheat(seen, mask):
        mask[:] = True
        return 2

    with pytest.raises(ProtoxError, match=r"chose 2, which the mask .* forbids at step 1"):
        returns(gate(), cheat, 1)


class Echoes:
    last = 0

    def reset(self):
        self.last = 0

    def act(self, seen):
        action, self.last = self.last, int(seen[0] > 0)
        return action

    __call__ = act


ECHOES_FILE = """
def reset():
    global last
    last = 0

def act(seen):
    global last
    action, last = last, int(seen[0] > 0)
    return action
"""


@pytest.mark.parametrize("form", ["object", "method", "partial", "file"])
def test_episodes_never_share_the_memory_of_a_callable_with_reset(form, tmp_path):
    (tmp_path / "mine.py").write_text(ECHOES_FILE)
    forms = {"object": Echoes(), "method": Echoes().act, "partial": partial(Echoes())}
    agent = opened(forms.get(form, tmp_path / "mine.py"), ECHO)
    assert agent.policy.remembers
    assert not agent.is_stochastic
    for policy in (agent.policy, cloudpickle.loads(cloudpickle.dumps(agent.policy))):
        assert [e.total for e in play(agent.interface, policy, range(6), width=4)] == ECHO_BEST


def hiding(kind):
    """Functions whose memory lies in a closure."""
    calls, seen, held = count(), deque(maxlen=4), [0.0]

    def stacked(state):
        seen.append(state[0])
        return int(seen[0] > 0)

    def smoothed(state):
        held[0] = 0.95 * held[0] + 0.05 * state[0]
        return int(held[0] > 0)

    def hysteresis(state):
        held[0] = 1 if state[0] > 0.3 else 0 if state[0] < -0.3 else held[0]
        return held[0]

    def latch(state):
        held[0] = max(held[0], state[0] == 3)
        return int(held[0])

    def integral(state):
        held[0] += 0.001 * state[0]
        return [held[0], 0]

    return {
        "stacked": stacked,
        "smoothed": smoothed,
        "hysteresis": hysteresis,
        "latch": latch,
        "integral": integral,
        "alternating": lambda _: next(calls) % 2,
        "now and then": lambda _: int(next(calls) % 50 == 49),
        "timer": lambda _: int(next(calls) > 100),
        "gait": lambda _: [np.sin(next(calls) / 3), 0],
    }[kind]


@pytest.mark.parametrize(
    "kind", ["stacked", "smoothed", "hysteresis", "latch", "alternating", "now and then", "timer"]
)
def test_a_function_that_hides_its_memory_is_refused(kind):
    with pytest.raises(ProtoxError, match=r"has a memory.*Give it a reset\(\)"):
        returns(world(), hiding(kind))


@pytest.mark.parametrize("kind", ["integral", "gait"])
def test_so_is_one_whose_quantities_drift(kind):
    with pytest.raises(ProtoxError, match="has a memory"):
        returns(world(takes="unit"), hiding(kind))


def test_a_reset_that_leaves_something_is_refused():
    function = hiding("stacked")
    function.reset = lambda: None
    with pytest.raises(ProtoxError, match=r"Have its reset\(\) clear all"):
        returns(world(), function)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("takes", "sample"),
    [
        ("choice", lambda rng, _: rng.randrange(3)),
        ("choice", lambda rng, _: rng.randrange(3) if rng.random() < 0.01 else 0),
        ("choice", lambda rng, state: rng.randrange(3) if state[0] > 2.7 else 0),
        ("choice", lambda _, __: os.urandom(1)[0] % 3),
        ("unit", lambda rng, state: [state[0] / 4 + rng.gauss(0, 0.01), 0]),
    ],
)
def test_one_that_samples_is_marked_however_rarely_and_wherever_it_does(takes, sample, seed):
    agent = opened(partial(sample, random.Random(seed)), world(takes=takes))
    assert agent.is_stochastic
    assert "so it samples" in agent.cautions[0]


def test_a_log_a_cache_or_a_state_that_it_cannot_take_is_no_memory(caplog):
    log = []

    def act(state):
        log.append(state)
        return {True: 1}[abs(state[0]) < 3]

    assert not opened(act, world()).is_stochastic
    assert "WARNING" not in caplog.text


def test_a_loaded_policy_keeps_a_memory_for_each_row_until_reset():
    policy = load_policy(Echoes(), ECHO)
    assert policy.act([[1, 0], [-1, 0]]).tolist() == [0, 0]
    assert policy.act([[1, 0], [1, 0]]).tolist() == [1, 0]
    with pytest.raises(ProtoxError, match=r"in 2 episode\(s\).*reset\(\)"):
        policy.act([[1, 0]])
    policy.reset()
    assert [policy.act([[1, 0]]).item() for _ in range(2)] == [0, 1]


def test_a_function_with_one_memory_is_never_in_two_episodes(tmp_path):
    (tmp_path / "mine.py").write_text(ECHOES_FILE)
    with pytest.raises(ProtoxError, match="one state at a time"):
        load_policy(tmp_path / "mine.py", ECHO).act([[1, 0], [1, 0]])


def test_a_loaded_policy_takes_masks():
    policy, states = load_policy(highest, gate()), np.zeros((2, 2))
    assert policy.act(states).tolist() == [2, 2]
    assert policy.act(states, [[1, 0, 0], [1, 1, 0]]).tolist() == [0, 1]
    with pytest.raises(ProtoxError, match=r"masks of shape \(2, 3\), not \(3,\)"):
        policy.act(states, [1, 0, 0])
    with pytest.raises(ProtoxError, match="allows no action"):
        policy.act(states, [[1, 0, 0], [0, 0, 0]])


def test_a_loaded_policy_is_accepted_where_its_path_is(tmp_path):
    path = save_linear(tmp_path / "agent.onnx", np.eye(4, 3), [None, 4])
    policy, expected = load_policy(path, world()), returns(world(), path)
    assert returns(world(pay=2), policy) == [2 * total for total in expected]
    path.unlink()
    assert returns(world(), policy) == expected
    assert returns(ECHO, load_policy(Echoes(), ECHO)) == ECHO_BEST
    with pytest.raises(ProtoxError, match="has a memory"):
        load_policy(hiding("stacked"), world())


def test_a_live_sb3_model_is_accepted_where_its_zip_is(tmp_path):
    model = trained("PPO", vector_of())
    model.save(tmp_path / "agent.zip")
    assert returns(world(), model) == returns(world(), tmp_path / "agent.zip")
    assert repr(load_policy(model, world())) == "<policy stable_baselines3.ppo.ppo:PPO>"


def test_a_loaded_tree_plays_as_its_file(tmp_path):
    tree = named(stump([1, 2, 0], 0.5, 0, 1), ["x[0]", "x[1]", "x[2]"], ["action 0", "action 1"])
    (path := tmp_path / "tree.json").write_bytes(tree.dumps())
    policy = load_policy(load_policy(path))
    assert returns(QUIZ, policy) == returns(QUIZ, slope)
    with pytest.raises(ProtoxError, match=r"tree.json doesn't fit"):
        protox_ray.evaluate("Pendulum-v1", policy, workers=0)
