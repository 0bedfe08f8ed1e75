"""`protox explain`: why a finished model acts as it does in one state, without Ray."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium.spaces import flatten_space

from protox_ray.agents.policy import Agent, label
from protox_ray.agents.spec import AgentSpec
from protox_ray.credentials import HIDDEN
from protox_ray.data.matching import check_actions, columns_for, locate
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.loading.agents import open_agent
from protox_ray.loading.demonstrations import load_for
from protox_ray.loading.held import GivenModel, model_of
from protox_ray.loading.tutors import agents_map
from protox_ray.report.results import RESULT_FILE, read_result
from protox_ray.runs.result import input_cautions
from protox_ray.storage import Location
from protox_ray.trees.explain.what_if import NoSuchRowsError, as_observed, what_if
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import explain_state

if TYPE_CHECKING:
    from protox_ray.prototypes.model import PrototypeModel


def explain(
    model: GivenModel, data: Any, step: int, *, agent: Any = None, env: Any = None
) -> dict[str, Any]:
    """Why the model acts as it does at row `step` of `predict`'s order.

    Args:
        agent: Is asked whether it too changes its mind at a tree's `counterfactual`. For
            prototypes, its own map of the state stands beside the model's.
        env: The agent's environment. Unset, the one in which the tree was made; for prototypes,
            the agent takes the stored states.
    """
    loaded = model_of(model)
    if agent is None and env is not None:
        raise ProtoxError("--env goes with --agent, which isn't given.")
    steps = load_for(loaded, data)
    where, states = locate(steps, step, loaded.actions), loaded.states_in(steps)
    state = states[np.array([step])]
    mask = None if steps.mask is None else steps.mask[step]
    asked, cautions = None, []
    if isinstance(loaded, NamedTree):
        explanation = explain_state(loaded, state[0], mask)
        asked = None if agent is None else _opened(loaded, agent, env or _env_of(model))
        change = partial(what_if, loaded, states, step, mask)
        explanation["counterfactual"], why_not = _counterfactual(change, loaded, steps, asked)
        if why_not:
            cautions.append(f"The agent can't be asked about the changed state, since {why_not}.")
    else:
        prototypes = cast("PrototypeModel", loaded)  # importing it would load torch for a tree
        explanation = prototypes.explain(state, mask)
        explanation |= {} if agent is None else agents_map(prototypes, state, agent, env)
        if not explanation["familiar"]:
            cautions.append("This state is far from every prototype, so don't trust its account.")
    return explanation | where | {"cautions": input_cautions(steps, asked, *cautions)}


def _env_of(model: GivenModel) -> Any:
    """From the tree's result, unless that would import code which the user hasn't named."""
    folder = Location.of(model) if isinstance(model, str | os.PathLike) else None
    if folder and (folder / RESULT_FILE).is_file():
        env = read_result(folder)["settings"].get("env")
        if env and ":" not in env["id"] and not env["wrappers"] and HIDDEN not in str(env):
            return {key: value for key, value in env.items() if key != "preprocessing"}
    raise ProtoxError("Give --env too: the agent is loaded for its environment.")


def _opened(named: NamedTree, agent: Any, env: Any) -> Agent:
    opened = open_agent(AgentSpec.parse(agent), EnvSpec.parse(env))
    check_actions(named.actions, opened.interface, "The tree")
    return opened


def _why_not_askable(named: NamedTree, agent: Agent) -> str | None:
    if named.preprocessing != named.preprocessing.unviewed:
        return "the tree reads a view or a history"
    if len(agent.interface.features or ()) != len(named.inputs):
        return "it sees other features than the tree"
    return agent.why_not_askable


def _counterfactual(
    change: Callable[..., Any], named: NamedTree, steps: Trajectories, agent: Agent | None
) -> tuple[Any, str | None]:
    """What `change` finds, and why the agent has no answer there, if it has none."""
    if agent is None or (why_not := _why_not_askable(named, agent)):
        return change(_bounded(named, steps, None)), why_not if agent else None
    interface, features = agent.interface, _bounded(named, steps, agent)
    order = np.argsort(columns_for(named.inputs, interface.features or (), interface.spec.id))
    kind = flatten_space(interface.observation_space).dtype

    def ask(states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        return label(agent.policy, as_observed(named, states)[:, order].astype(kind), masks)

    try:
        return change(features, ask), None
    except NoSuchRowsError as error:
        return change(features), str(error)
    except ProtoxError as error:  # a lookup table knows no changed state
        return change(features), f"it raised {error.__cause__ or error!r}"


def _bounded(named: NamedTree, steps: Trajectories, agent: Agent | None) -> list[Feature]:
    """A tree from a table, or of the first release, may learn its bounds from elsewhere."""
    offered = (agent.interface.features if agent else steps.features) or ()
    known = {feature.name: feature for feature in offered}
    return [
        feature.replace(low=other.low, high=other.high, whole=other.whole)
        if feature.low is None and feature.high is None and (other := known.get(feature.name))
        else feature
        for feature in named.features
    ]
