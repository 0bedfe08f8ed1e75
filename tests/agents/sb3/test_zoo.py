"""The files beside an SB3 agent: whose statistics are whose, and what a config asks for."""

import shutil
import zipfile

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from protox_ray import ProtoxError
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.agents.made import trained, vector_of
from tests.envs.worlds import world

ATARI = "stable_baselines3.common.atari_wrappers.AtariWrapper"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    trained("PPO", scaling := VecNormalize(vector_of())).save(folder / "scaled.zip")
    scaling.step(np.zeros(1, int))  # as in a checkpoint, so that only names tell whose they are
    scaling.save(folder / "scaled.pkl")
    trained("PPO", vector_of()).save(folder / "plain.zip")
    trained("PPO", VecFrameStack(vector_of(), 2)).save(folder / "stacked.zip")
    return folder


@pytest.fixture
def lay(originals, tmp_path):
    """Lays copies of an agent and of its statistics under these names, and a config."""

    def call(*names, agent="scaled", config=None):
        for path in (tmp_path / name for name in names):
            path.parent.mkdir(exist_ok=True)
            if path.suffix == ".yml":
                path.write_text(config or "{policy: MlpPolicy, normalize: true}")
            else:
                shutil.copy(originals / f"{agent}{path.suffix}", path)
        return tmp_path

    return call


def opened(source, env=None, **settings):
    return open_agent(AgentSpec(source=source, **settings), EnvSpec.parse(env or world()))


ZOO = "W-v0.zip", "best_model.zip", "W-v0/config.yml", "W-v0/vecnormalize.pkl"
CHECKPOINTS = [
    f"rl_model_{kind}{steps}_steps" for steps in (10, 20) for kind in ("", "vecnormalize_")
]
CHECKPOINTS = [name + (".pkl" if "norm" in name else ".zip") for name in CHECKPOINTS]


@pytest.mark.parametrize(
    ("files", "source", "statistics"),
    [
        (("a.zip", "vec_normalize.pkl"), "a.zip", "vec_normalize.pkl"),
        (("a.zip", "b.zip", "a_vecnormalize.pkl", "b_vecnormalize.pkl"), "b", "b_vecnormalize.pkl"),
        (ZOO, ".", "W-v0/vecnormalize.pkl"),
        (ZOO, "best_model.zip", "W-v0/vecnormalize.pkl"),
        ((*ZOO, *CHECKPOINTS), ".", "W-v0/vecnormalize.pkl"),
        ((*ZOO, *CHECKPOINTS), "rl_model_20_steps.zip", "rl_model_vecnormalize_20_steps.pkl"),
    ],
)
def test_an_agent_finds_its_own_statistics(lay, files, source, statistics):
    folder = lay(*files)
    assert opened(folder / source).statistics == folder / statistics


def test_a_clone_of_a_hub_repository_works_though_it_has_a_second_zip(lay):
    folder = lay("ppo-W-v0.zip", "config.yml", "vec_normalize.pkl")
    zipfile.ZipFile(folder / "train_eval_metrics.zip", "w").close()
    assert opened(folder).statistics == folder / "vec_normalize.pkl"


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        (("a.zip", "b.zip", "vec_normalize.pkl"), "a.zip", "Can't tell whether"),
        (("a.zip", "b.zip", "b_vecnormalize.pkl"), "a.zip", "Can't tell whether"),
        (("a.zip", "b.zip"), ".", r"several agents \(a.zip, b.zip\)"),
        (("a.zip", "a/config.yml"), "a.zip", "trained with VecNormalize, but there are no"),
    ],
)
def test_statistics_that_are_missing_or_may_be_anothers_are_not_guessed(
    lay, files, source, message
):
    with pytest.raises(ProtoxError, match=message):
        opened(lay(*files) / source)


def test_the_flag_names_statistics_anywhere_or_none(lay):
    folder = lay("a.zip", "b.zip", "vec_normalize.pkl", "far/away.pkl")
    named = folder / "far/away.pkl"
    assert opened(folder / "a.zip", vecnormalize=named).statistics == named
    assert opened(folder / "a.zip", vecnormalize=False).statistics is None


def test_a_zip_parted_from_its_statistics_plays_only_on_the_users_word(lay):
    assert not opened(lay("a.zip", agent="plain")).cautions
    with pytest.raises(ProtoxError, match=r"trained inside VecNormalize.*--vecnormalize FILE"):
        opened(lay("a.zip"))
    assert "without statistics" in opened(lay("a.zip"), vecnormalize=False).cautions[0]


def test_a_config_excuses_missing_statistics_only_if_it_scaled_rewards_alone(lay):
    files = "a.zip", "a/config.yml"
    assert not opened(lay(*files, config="normalize: {norm_obs: false}")).cautions
    with pytest.raises(ProtoxError, match="trained inside VecNormalize"):
        opened(lay(*files, config="policy: MlpPolicy"))


def test_the_files_that_a_mac_adds_are_no_statistics(lay):
    folder = lay("a.zip", agent="plain")
    for name in ("._a.zip", "._vecnormalize.pkl", ".DS_Store"):
        (folder / name).write_bytes(b"\0\5\26\7")
    assert opened(folder).statistics is None


def test_bad_statistics_are_refused_by_name(lay):
    path = lay("a.zip") / "vecnormalize.pkl"
    other = VecNormalize(vector_of(sees="torques"))
    other.save(path)
    with pytest.raises(ProtoxError, match=r"vecnormalize.pkl holds statistics of shape \(2,\)"):
        opened(path.parent, vecnormalize=path)
    other.obs_rms.mean[0] = np.nan
    other.save(path)
    with pytest.raises(ProtoxError, match=r"vecnormalize.pkl holds NaN"):
        opened(path.parent)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ProtoxError, match=r"vecnormalize.pkl isn't a readable"):
        opened(path.parent)


@pytest.mark.parametrize(
    "config",
    [
        "!!python/object/apply:collections.OrderedDict\n- - - frame_stack\n    - 2",
        "frame_stack: 2\npolicy_kwargs: {activation_fn: !!python/name:torch.nn.Tanh ''}",
        "vec_env_wrapper: [stable_baselines3.common.vec_env.VecFrameStack: {n_stack: 2}]",
    ],
)
def test_a_configs_frame_stack_is_honoured(lay, config):
    agent = opened(lay("a.zip", "a/config.yml", agent="stacked", config=config))
    assert len(agent.interface.features) == 8


def test_a_configs_environment_arguments_yield_only_to_the_users(lay):
    folder = lay("a.zip", "config.yml", agent="plain", config="env_kwargs: {pay: 2, steps: 3}")
    assert opened(folder, world(steps=5)).interface.spec.args == {"pay": 2, "steps": 5}


def test_a_configs_wrapper_is_refused_by_name_until_the_user_gives_it(lay):
    config = "env_wrapper: [old.place.Scaled: {by: 10}]"
    folder = lay("a.zip", "config.yml", agent="plain", config=config)
    with pytest.raises(ProtoxError, match=r"wrapper old.place.Scaled.*--wrapper"):
        opened(folder)
    spec = opened(folder, world() | {"wrappers": ["tests.envs.worlds:Scaled"]}).interface.spec
    bare = make_env(EnvSpec.parse(world())).reset(seed=0)[0]
    np.testing.assert_array_equal(make_env(spec).reset(seed=0)[0], 10 * bare)


@pytest.mark.parametrize(
    ("home", "played_as", "wrapper_args"),
    [
        ("BreakoutNoFrameskip-v4", "ALE/Breakout-v5", {}),
        ("ALE/Breakout-v5", "ALE/Breakout-v5", {"frame_skip": 1}),
        (None, "BreakoutNoFrameskip-v4", {}),
    ],
)
def test_an_atari_agent_sees_what_it_saw_at_home_through_lost_lives(
    tmp_path, home, played_as, wrapper_args
):
    pytest.importorskip("ale_py")
    games = make_atari_env(home or played_as, seed=3, wrapper_kwargs=wrapper_args)
    theirs = VecFrameStack(games, 4)
    small = {"features_extractor_kwargs": {"features_dim": 4}}
    PPO("CnnPolicy", theirs, n_steps=64, policy_kwargs=small).save(tmp_path / "a.zip")
    if home:
        config = f"{{frame_stack: 4, env_wrapper: [{ATARI}: {wrapper_args}]}}"
        (tmp_path / "config.yml").write_text(config)
        (tmp_path / "args.yml").write_text(f"env: {home}")
    ours = make_env(opened(tmp_path, played_as).interface.spec)
    theirs.seed(3)
    np.testing.assert_array_equal(ours.reset(seed=3)[0], theirs.reset()[0])
    for action in np.random.default_rng(0).integers(4, size=70):
        state, _, over, _, info = ours.step(action)
        np.testing.assert_array_equal(state, theirs.step([action])[0][0])
    assert (info["lives"] < 5, over) == (True, False)
