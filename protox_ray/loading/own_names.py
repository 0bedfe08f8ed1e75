"""A tree knows what its features and actions are called, so rules on it need no flags for that."""

from collections.abc import Sequence

from gymnasium import spaces

from protox_ray.agents.spec import AgentSpec
from protox_ray.data.matching import are_numbered, are_placeholders, is_alphabetical
from protox_ray.envs.actions import actions_of
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.observations.names import names_by_key
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.held import HeldModel, model_of
from protox_ray.loading.models import is_model
from protox_ray.storage import Location


def named_like_tree(env: EnvSpec, agents: Sequence[AgentSpec]) -> EnvSpec:
    """`env`, with the names of the first tree among `agents` in place of mere numbers or keys."""
    from protox_ray.trees.model.named import NamedTree

    models = (model_of(agent.source) for agent in agents if _is_ours(agent))
    tree = next((model for model in models if isinstance(model, NamedTree)), None)
    if tree is None:
        return env
    interface = inspect_env(env)
    own = [feature.name for feature in tree.present_features]
    given = [feature.name for feature in interface.features or ()]
    is_of_observation = tree.preprocessing.view is None and len(own) == len(given)
    if is_of_observation and are_placeholders(given) and not are_numbered(own):
        env = env.replace(feature_names=own)
    elif is_of_observation and own != given and not env.feature_names:
        places = [(feature.path, feature.equals) for feature in interface.features or ()]
        has_keys = isinstance(interface.observation_space, spaces.Dict | spaces.Tuple)
        if has_keys and places == [(f.path, f.equals) for f in tree.present_features]:
            env = env.replace(feature_names=names_by_key(tree.present_features))
    numbered = actions_of(interface.action_space).names
    fits = len(tree.actions) == len(numbered) and not is_alphabetical(tree.actions)
    if fits and interface.actions.names == numbered != tree.actions.names:
        env = env.replace(action_names=tree.actions.names)
    return env


def _is_ours(agent: AgentSpec) -> bool:
    source = agent.source
    if isinstance(source, str):
        return not source.startswith("hf://") and is_model(Location.of(source))
    return isinstance(source, HeldModel)
