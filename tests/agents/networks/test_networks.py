"""The inputs and outputs that exporters give a network, in ONNX and in TorchScript."""

import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn.functional import one_hot

from protox_ray import ProtoxError, load_policy
from protox_ray.agents.made_up import made_up_states
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.episodes import play
from tests.agents.exports import ECHO, ECHO_BEST, gate, returns, showing, to_onnx, to_script
from tests.agents.made import policy_of, trained, vector_of
from tests.envs.worlds import SPACES, world

RANDOM = np.random.default_rng(0)
STATES = RANDOM.uniform(-3, 3, (50, 4)).astype(np.float32)
WEIGHTS = torch.tensor(RANDOM.normal(size=(4, 3)), dtype=torch.float32)
BEST = (STATES @ WEIGHTS.numpy()).argmax(axis=1)
PAIR, FOUR = spaces.Box(-3, 3, (2,)), spaces.Box(-3, 3, (4,))
TWO_KEYS = spaces.Dict(at=PAIR, pole=PAIR)
row = torch.zeros


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.onnx"


@pytest.fixture
def script(tmp_path):
    return tmp_path / "policy.pt"


def joined(first, second):
    return torch.cat([first, second], 1) @ WEIGHTS


@pytest.mark.parametrize("prefix", ["", "obs_"])
def test_keys_go_to_the_inputs_of_their_names_in_any_order(path, prefix):
    inputs = {f"{prefix}pole": row(1, 2), f"{prefix}at": row(1, 2)}
    to_onnx(path, lambda pole, at: joined(at, pole), inputs)
    assert (load_policy(path, showing(TWO_KEYS)).act(STATES) == BEST).all()


@pytest.mark.parametrize(
    ("space", "sizes", "rule"),
    [
        (spaces.Tuple([PAIR, PAIR]), (2, 2), joined),
        (FOUR, (1, 3), joined),
        (
            spaces.Dict(a=spaces.Box(-3, 3, (1,)), b=spaces.Box(-3, 3, (3,))),
            (3, 1),
            lambda b, a: joined(a, b),
        ),
    ],
)
def test_numbered_inputs_are_filled_where_order_or_size_settles_it(path, space, sizes, rule):
    to_onnx(path, rule, {f"obs_{index}": row(1, size) for index, size in enumerate(sizes)})
    assert (load_policy(path, showing(space)).act(STATES) == BEST).all()


def test_keys_of_one_size_are_never_given_out_by_guess(path):
    to_onnx(path, lambda pole, at: joined(at, pole), {"obs_0": row(1, 2), "obs_1": row(1, 2)})
    env = showing(TWO_KEYS)
    with pytest.raises(ProtoxError, match=r"which of the keys at, pole.*inputs="):
        load_policy(path, env)
    with pytest.raises(ProtoxError, match="Did you mean 'pole'"):
        load_policy({"source": path, "inputs": ["pol", "at"]}, env)
    with pytest.raises(ProtoxError, match="lists 1, and the network takes 2"):
        load_policy({"source": path, "inputs": ["at"]}, env)
    assert (load_policy({"source": path, "inputs": ["pole", "at"]}, env).act(STATES) == BEST).all()


@pytest.mark.parametrize(
    ("example", "rule"),
    [
        (row(1).long(), lambda x: one_hot(x, 4).float() @ WEIGHTS),
        (row(1, 1), lambda x: WEIGHTS[x[:, 0].long()]),
        (row(1, 4), lambda x: x @ WEIGHTS),
    ],
)
def test_a_discrete_state_goes_in_as_its_index_or_as_flags(path, script, example, rule):
    for agent in (to_onnx(path, rule, {"obs": example}), to_script(script, rule, example)):
        actions = load_policy(agent, showing(spaces.Discrete(4))).act(np.eye(4, dtype=int))
        assert actions.tolist() == WEIGHTS.argmax(1).tolist()


@pytest.mark.parametrize("takes", ["choice", "switches", "bits"])
def test_an_sb3_policy_exported_as_its_docs_show_acts_as_at_home(path, takes):
    model = trained("PPO", vector_of(sees="dict", takes=takes), "MultiInputPolicy")
    model.policy.requires_grad_(False)
    inputs = {"speed": row(1, 2), "gear": row(1).long()}
    to_onnx(path, lambda *x: model.policy(dict(zip(inputs, x, strict=True)), True), inputs)
    env = world(sees="dict", takes=takes)
    with pytest.raises(ProtoxError, match=r"has the outputs \d+") as asked:
        load_policy(path, env)
    number = int(str(asked.value).partition("outputs ")[2].partition(",")[0])
    states = made_up_states(SPACES["dict"], 200).astype(np.float32)
    seen = {"speed": states[:, :2], "gear": states[:, 2:].argmax(axis=1)}
    actions = load_policy({"source": path, "output": number}, env).act(states)
    np.testing.assert_array_equal(actions, model.predict(seen, deterministic=True)[0])


@pytest.mark.parametrize("outputs", [["output", "state_outs"], ["output"]])
def test_godots_dummy_state_is_no_memory(path, outputs):
    inputs = {"obs": row(1, 4), "state_ins": row(1)}
    to_onnx(path, lambda x, state: (x @ WEIGHTS, state.clone()), inputs, outputs)
    policy = policy_of(path, showing(spaces.Dict(obs=FOUR)))
    assert not policy.remembers
    assert (policy.act(STATES) == BEST).all()


def test_of_ml_agents_outputs_the_deterministic_action_is_taken(path):
    def actor(seen, masks):
        scores = seen[:, :1] + torch.arange(5.0) - 1e8 * (1 - masks)
        best = torch.stack([scores[:, :2].argmax(1), scores[:, 2:].argmax(1)], 1)
        return torch.tensor([3.0]), row(1), best * 0, torch.tensor([[2.0, 3]]), best

    outputs = ["version_number", "memory_size", "discrete_actions"]
    outputs += ["discrete_action_output_shape", "deterministic_discrete_actions"]
    to_onnx(path, actor, {"obs_0": row(1, 2), "action_masks": row(1, 5)}, outputs)
    assert returns(gate(parts=[2, 3]), path, 1) == [3 + 1 + 3 + 1]


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(("parts", "best"), [(None, 6), ([2, 3], 8)])
def test_scores_keep_to_the_mask_even_if_the_network_only_zeroes_them(path, inside, parts, best):
    size = sum(parts or [3])
    inputs = {"obs": row(1, 2), "action_mask": row(1, size).bool()}
    to_onnx(path, lambda x, mask: (x[:, :1] + torch.arange(size) - 9) * mask, inputs)
    assert returns(gate(parts=parts, inside=inside), path, 1) == [best]


def test_scores_that_were_masked_outside_the_network_need_the_setting(path):
    to_onnx(path, lambda x: x[:, :1] + torch.arange(3.0), {"obs": row(1, 2)})
    assert returns(gate(), {"source": path, "masked": True}, 1) == [6]
    with pytest.raises(ProtoxError, match="forbidden"):
        returns(gate(), path, 1)


def test_a_network_that_breaks_its_mask_is_refused(path):
    inputs = {"obs": row(1, 2), "mask": row(1, 3)}
    to_onnx(path, lambda x, mask: (x.sum(1) * 0 + mask[:, 0] * 2).long(), inputs)
    with pytest.raises(ProtoxError, match="chose 2, which the mask that it was given forbids"):
        returns(gate(), path, 1)


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: x[:, :3],
        lambda x: x[:, :3].sigmoid(),
        lambda x: x[:, :3] > 0,
        lambda x: (x[:, :3] > 0).float(),
        lambda x: torch.stack([-x[:, :3], x[:, :3]], 2),
    ],
)
def test_switches_may_be_logits_probabilities_or_values(path, rule):
    policy = load_policy(to_onnx(path, rule, {"obs": row(1, 4)}), world(takes="bits"))
    np.testing.assert_array_equal(policy.act(STATES), STATES[:, :3] > 0)


def echo(seen, memory):
    before = memory.reshape(-1, 2)[:, :1]
    return torch.cat([-before, before], 1), seen.reshape(memory.shape) * 1


def side_by_side(agent):
    opened = open_agent(AgentSpec.parse(agent), EnvSpec.parse(ECHO))
    travelled = pickle.loads(pickle.dumps(opened.policy))
    return [episode.total for episode in play(opened.interface, travelled, range(6), width=4)]


@pytest.mark.parametrize(
    ("name", "outputs", "batch", "free"),
    [
        ("recurrent_in", ["scores", "recurrent_out"], 1, True),
        ("state_ins", ["output", "state_outs"], 1, False),
        ("past", ["scores", "new_past"], 3, False),
        ("h0", None, 1, True),
    ],
)
def test_each_episode_carries_its_own_state(path, name, outputs, batch, free):
    to_onnx(path, echo, {"obs": row(batch, 2), name: row(batch, 1, 2)}, outputs, free)
    assert side_by_side(path) == ECHO_BEST


def test_an_lstm_exported_as_isaac_lab_does_acts_as_in_torch(path):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(4, 2, 2).requires_grad_(False)

    def actor(seen, hidden, cell):
        output, state = lstm(seen[None], (hidden, cell))
        return output[0], *state

    inputs = {"obs": row(1, 4), "h_in": row(2, 1, 2), "c_in": row(2, 1, 2)}
    to_onnx(path, actor, inputs, ["actions", "h_out", "c_out"], free=False)
    policy, steps = load_policy(path, world(takes="unit")), STATES.reshape(10, 5, 4)
    actions = [policy.act(states) for states in steps]
    np.testing.assert_allclose(actions, lstm(torch.tensor(steps))[0], atol=1e-5)


def test_the_start_of_an_episode_is_flagged(path):
    def actor(seen, state, start):
        return echo(seen, (state + 0.5) * (1 - start) - start - 0.5)

    inputs = {"obs": row(1, 2), "state_in": row(1, 2), "episode_starts": row(1)}
    assert side_by_side(to_onnx(path, actor, inputs, ["scores", "state_out"])) == ECHO_BEST


def test_an_input_that_matters_and_that_nothing_fills_is_refused(path):
    inputs = {"obs": row(1, 4), "goal": row(1, 1)}
    to_onnx(path, lambda x, goal: (x @ WEIGHTS * goal, x[:, :1]), inputs, ["scores", "value"])
    with pytest.raises(ProtoxError, match=r"wants as its input goal"):
        load_policy({"source": path, "output": "scores"}, world())


@pytest.mark.parametrize(("takes", "scale"), [("torques", "unit"), ("unit", None)])
def test_an_output_outside_the_unit_range_is_asked_about(path, takes, scale):
    env, space = world(takes=takes), SPACES[takes]
    expected = space.low + (np.tanh(STATES[:, :2] / 2) + 1) / 2 * (space.high - space.low)
    to_onnx(path, lambda x: (x[:, :2] / 2).tanh(), {"obs": row(1, 4)})
    actions = load_policy({"source": path, "action_scale": scale}, env).act(STATES)
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    to_onnx(path, lambda x: x[:, :2] / 2, {"obs": row(1, 4)})
    with pytest.raises(ProtoxError, match=r"outside -1..1.*action_scale=tanh.*action_scale=clip"):
        load_policy({"source": path, "action_scale": scale}, env)
    actions = load_policy({"source": path, "action_scale": "tanh"}, env).act(STATES)
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_an_output_that_leaves_the_unit_range_only_in_play_is_refused_then(path):
    to_onnx(path, lambda x: x[:, :2] / 4, {"obs": row(1, 4)})
    policy = load_policy(path, showing(FOUR, SPACES["unit"]))
    with pytest.raises(ProtoxError, match="can give 2, outside"):
        policy.act([[8, 0, 0, 0]])


@pytest.mark.parametrize("sac", [True, False])
def test_only_the_mean_of_ml_agents_sac_gets_a_tanh(path, sac):
    def actor(seen):
        mean = seen[:, :2].tanh() * 0.9
        drawn = mean + torch.randn_like(mean)
        return (drawn.tanh(), mean) if sac else (drawn.clamp(-3, 3) / 3, mean.clamp(-3, 3) / 3)

    outputs = ["continuous_actions", "deterministic_continuous_actions"]
    policy = load_policy(to_onnx(path, actor, {"obs_0": row(1, 4)}, outputs), world(takes="unit"))
    mean = np.tanh(STATES[:, :2]) * 0.9
    np.testing.assert_allclose(policy.act(STATES), np.tanh(mean) if sac else mean / 3, atol=1e-5)


@pytest.mark.parametrize(("takes", "scale"), [("torques", "unit"), ("unit", None)])
def test_of_rllibs_gaussian_the_mean_is_clipped_and_stretched(path, takes, scale):
    inputs, space = {"obs": row(1, 4), "state_ins": row(1)}, SPACES[takes]
    to_onnx(path, lambda x, state: (x * 1, state.clone()), inputs, ["output", "state_outs"])
    actions = load_policy({"source": path, "action_scale": scale}, world(takes=takes)).act(STATES)
    expected = space.low + (STATES[:, :2].clip(-1, 1) + 1) / 2 * (space.high - space.low)
    np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.parametrize("critic", [PAIR, FOUR])
def test_of_isaac_labs_groups_the_actor_gets_the_policys(path, script, critic):
    env = showing(spaces.Dict(critic=critic, policy=FOUR))
    states = np.hstack([RANDOM.uniform(-3, 3, (50, *critic.shape)), STATES])
    for agent in (
        to_onnx(path, lambda x: x @ WEIGHTS, {"obs": row(1, 4)}, ["actions"]),
        to_script(script, lambda x: x @ WEIGHTS, row(1, 4)),
    ):
        assert (load_policy(agent, env).act(states) == BEST).all()


def test_the_order_in_which_rsl_rl_joined_a_dict_is_asked_for(path):
    to_onnx(path, lambda x: x @ WEIGHTS, {"obs": row(1, 4)}, ["actions"])
    env, swapped = showing(TWO_KEYS), STATES[:, [2, 3, 0, 1]]
    with pytest.raises(ProtoxError, match=r"at, pole as one input.*obs_groups.*inputs="):
        load_policy(path, env)
    assert (load_policy({"source": path, "inputs": ["pole+at"]}, env).act(swapped) == BEST).all()
    assert (load_policy({"source": path, "inputs": ["observation"]}, env).act(STATES) == BEST).all()


def test_other_networks_get_a_dict_as_gymnasium_flattens_it(path):
    to_onnx(path, lambda x: x @ WEIGHTS, {"state": row(1, 4)})
    agent = open_agent(AgentSpec(source=path), EnvSpec.parse(showing(TWO_KEYS)))
    assert (agent.policy.act(STATES) == BEST).all()
    assert "at, pole joined in that order" in agent.cautions[0]


@pytest.mark.parametrize(
    ("white", "setting", "fed"), [(1, None, 1), (1, 1, 1), (1, 255, 1), (9, None, 9), (9, 1, 1)]
)
def test_pictures_of_another_range_are_not_divided_by_255(path, white, setting, fed):
    to_onnx(path, lambda x: x.mean((2, 3)), {"obs": row(1, 3, 20, 20)})
    env = showing(spaces.Box(0, white, (3, 20, 20), np.uint8))
    policy = policy_of({"source": path, "pixel_range": setting}, env)
    np.testing.assert_allclose(policy.scores(np.full((1, 3, 20, 20), white, np.uint8)), fed)


@pytest.mark.parametrize(
    ("rule", "examples", "space"),
    [
        (lambda x: (x @ WEIGHTS).argmax(1), [row(1, 4)], FOUR),
        (lambda x: (x @ WEIGHTS).argmax(), [row(1, 4)], FOUR),
        (lambda x: WEIGHTS.T.mv(x), [row(4)], FOUR),
        (joined, [row(1, 2), row(1, 2)], spaces.Tuple([PAIR, PAIR])),
        (lambda x: joined(x["at"], x["pole"]), [{"pole": row(1, 2), "at": row(1, 2)}], TWO_KEYS),
    ],
)
def test_a_traced_function_plays_whatever_it_was_traced_on(script, rule, examples, space):
    policy = load_policy(to_script(script, rule, *examples), showing(space))
    assert (policy.act(STATES) == BEST).all()


def test_torchscript_runs_only_when_trusted_and_bare_weights_never(script):
    to_script(script, lambda x: x @ WEIGHTS, row(1, 4))
    with pytest.raises(ProtoxError, match=r"is TorchScript.*--trust"):
        load_policy(script, world())
    with pytest.raises(ProtoxError, match="doesn't fit"):
        load_policy({"source": script, "trust": True}, world(sees="matrix"))
    script.write_bytes(script.read_bytes()[:500])
    with pytest.raises(ProtoxError, match="was cut short"):
        load_policy({"source": script, "trust": True}, world())
    torch.save({"weights": WEIGHTS}, script)
    with pytest.raises(ProtoxError, match="Load bare weights in a function"):
        load_policy({"source": script, "trust": True}, world())


def test_torchscript_gets_pictures_in_the_order_that_it_runs_on(script):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 3, (36, 40)), torch.nn.Flatten())
    agent = to_script(script, net, row(1, 3, 36, 40)) | {"pixel_range": 1}
    pictures = made_up_states(SPACES["colour"], 4)
    expected = net(torch.tensor(pictures).permute(0, 3, 1, 2) / 255).detach()
    scores = policy_of(agent, world(sees="colour")).scores(pictures)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


class Buffered(torch.nn.Module):
    """Keeps its memory as Isaac Lab's export does, and is saved with one that isn't blank."""

    def __init__(self, recurrent):
        super().__init__()
        self.recurrent, self.dropout = recurrent, torch.nn.Dropout(0.5)
        self.register_buffer("hidden_state", torch.ones(1, 2))

    def forward(self, x):
        before = self.dropout(self.hidden_state[:, :1].clone())
        if self.recurrent:
            self.hidden_state[:] = x
        return torch.cat([-before, before], 1)

    @torch.jit.export
    def reset(self):
        self.hidden_state[:] = 0.0


class Assigning(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(1, 2)

    def forward(self, x, deterministic: bool = False):
        before, self.last = self.last[:, 0], x
        return (before > 0 if deterministic else before < 0), before


def test_torchscript_with_a_memory_inside_has_one_for_each_episode(script):
    assert side_by_side(to_script(script, Assigning()) | {"output": 0}) == ECHO_BEST
    assert side_by_side(to_script(script, Buffered(recurrent=True))) == ECHO_BEST
    assert not policy_of(to_script(script, Buffered(recurrent=False)), ECHO).remembers


def test_a_network_that_samples_is_marked(path):
    to_onnx(path, lambda x: (x @ WEIGHTS).softmax(1).multinomial(1), {"obs": row(1, 4)})
    agent = open_agent(AgentSpec(source=path), EnvSpec.parse(world()))
    assert agent.is_stochastic
    assert "so it samples" in agent.cautions[0]
