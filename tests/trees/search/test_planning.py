import pytest

from protox_ray.agents.functions import load_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees.search.planning import planned
from protox_ray.trees.settings import TreeSettings
from tests.trees.worlds import DIP, ROAD, dip, drive


def plan(env=ROAD, episode_steps=10, **settings):
    agent = load_function(AgentSpec(source={ROAD: drive, DIP: dip}[env]), EnvSpec(id=env))
    return planned(agent, TreeSettings(**settings), episode_steps)


def test_short_episodes_are_played_in_their_thousands():
    counts = [plan(episode_steps=steps).settings.test_episodes for steps in (1, 10, 1000)]
    assert counts == [10_000, 5000, 200]
    assert plan(test_episodes=7).settings.test_episodes == 7


def test_long_episodes_get_frugal_settings_but_keep_the_users_own():
    used = plan(DIP, 1000, leaves="linear", test_episodes=300).settings
    assert (used.test_episodes, used.select_episodes) == (300, 16)


def test_steps_that_last_for_one_search_are_not_spent_on_depth_1():
    tight, ample = plan(max_env_steps=8000), plan(max_env_steps=80_000)
    assert (tight.settings.depth, tight.settings.attempts, ample.settings.depth) == (4, 1, None)


@pytest.mark.parametrize("leaves", ["constant", "linear"])
def test_a_limit_on_steps_lowers_defaults_and_never_the_users_settings(leaves):
    given = {"samples": 1500, "test_episodes": 80, "select_episodes": 30, "candidates": 9}
    given |= {"round_samples": 500}
    usual, kept = (plan(DIP, leaves=leaves, max_env_steps=4000, **g).settings for g in ({}, given))
    assert {name: getattr(kept, name) for name in given} == given
    assert (usual.samples, usual.test_episodes) == (400, 33)


def test_very_long_games_are_fewer():
    used = plan(episode_steps=4000).settings
    assert (used.test_episodes, used.select_episodes) == (50, 25)


@pytest.mark.parametrize(
    ("settings", "effort"),
    [
        ({}, "adaptive"),
        ({"max_env_steps": 10**8}, "adaptive"),
        ({"max_env_steps": 8000}, "frugal"),
        ({"max_env_steps": 8000, "rounds": 10}, "fixed"),
        ({"candidates": 10}, "fixed"),
    ],
)
def test_a_search_departs_from_its_course_only_where_the_user_set_none(settings, effort):
    assert plan(**settings).effort == effort
