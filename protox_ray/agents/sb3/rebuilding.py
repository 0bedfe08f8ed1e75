"""Rebuilding a saved policy, of any Stable-Baselines3 version, with today's classes."""

import inspect
import re
from typing import Any

import torch
from gymnasium import Space
from stable_baselines3.common import torch_layers
from stable_baselines3.common.policies import BasePolicy

from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.weights import Weights, plays_a_part, under_todays_names, widths
from protox_ray.errors import ProtoxError, require
from protox_ray.imports import import_object


def rebuild(saved: SavedModel, observations: Space, actions: Space) -> BasePolicy:
    """The saved policy, for these spaces."""
    policy_class, arguments, weights = _policy_class(saved), _arguments(saved), saved.weights
    accepted = inspect.signature(policy_class).parameters
    if saved.stock_class():
        weights = under_todays_names(weights)
        arguments |= _layers(weights, arguments)
        arguments |= {"optimizer_class": _no_optimizer} if "optimizer_class" in accepted else {}
    if "lr_schedule" in accepted or "args" in accepted:
        arguments["lr_schedule"] = lambda _: 0.0
    if saved.data.get("use_sde"):
        arguments["use_sde"] = True
    # Without gSDE, an actor-critic only stretched its actions. Today's constructor refuses that.
    stretched = "value_net.weight" in weights and not arguments.get("use_sde")
    stretched = stretched and arguments.pop("squash_output", False)
    with torch.random.fork_rng([]):
        policy = policy_class(observations, actions, **arguments)
    if stretched:
        policy._squash_output = True
    _load_acting_weights(policy, weights, f"{saved.name} has other weights than its settings imply")
    policy.set_training_mode(False)
    return policy


def _no_optimizer(*_: Any, **__: Any) -> None:
    """Acting needs none, and torch takes seconds to import what its first one uses."""


def _policy_class(saved: SavedModel) -> type[BasePolicy]:
    if stock := saved.stock_class():
        if stock.startswith("sb3_contrib"):
            require("sb3_contrib", "contrib", saved.name)
        found = import_object(stock)
        if isinstance(found, type) and issubclass(found, BasePolicy):
            return found
    return saved.unpickle("policy_class", "a custom policy class")


def _arguments(saved: SavedModel) -> dict[str, Any]:
    """The policy's arguments, with classes in place of their summaries."""
    arguments = saved.policy_arguments()
    for key, value in arguments.items():
        if isinstance(value, str) and ":serialized:" in saved.data["policy_kwargs"]:
            custom = "feature extractor" if key.startswith("features_extractor") else key
            arguments[key] = (
                _library_class(value) or saved.unpickle("policy_kwargs", f"a custom {custom}")[key]
            )
    return arguments


def _library_class(summary: str) -> type | None:
    """The activation or stock feature extractor that `<class '...'>` names."""
    for pattern, module in (
        (r"<class 'torch\.nn\.modules\.(?:activation|linear)\.(\w+)'>", torch.nn),
        (r"<class 'stable_baselines3\.common\.torch_layers\.(\w+)'>", torch_layers),
    ):
        if match := re.fullmatch(pattern, summary):
            found = getattr(module, match[1], None)
            return found if isinstance(found, type) and issubclass(found, torch.nn.Module) else None
    return None


def _layers(weights: Weights, arguments: dict[str, Any]) -> dict[str, Any]:
    """`net_arch` as the weights have it, since its meaning and its defaults have changed."""
    if "value_net.weight" in weights:
        return {"net_arch": {"pi": widths(weights, "mlp_extractor.policy_net"), "vf": []}}
    if "net_arch" in arguments or not any(key.startswith("critic_target") for key in weights):
        return {}
    if any(key.startswith("actor_target") for key in weights):  # TD3 and DDPG
        return {"net_arch": widths(weights, "actor.mu")[:-1]}
    return {"net_arch": widths(weights, "actor.latent_pi")}  # SAC and TQC


def _load_acting_weights(policy: BasePolicy, weights: Weights, fault: str) -> None:
    """Load every weight that acting uses; one missing, left over or misshapen is an error."""
    wanted = {key: value for key, value in policy.state_dict().items() if plays_a_part(key)}
    given = {key: value for key, value in weights.items() if plays_a_part(key)}
    for key in wanted.keys() - given.keys():
        # Before SB3 1.7 the actor had no feature extractor of its own.
        if key.removeprefix("pi_") in given:
            given[key] = given[key.removeprefix("pi_")]
    for key in sorted(wanted.keys() | given.keys()):
        shapes = [tuple(side[key].shape) if key in side else "absent" for side in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise ProtoxError(f"{fault}: its {key} is {shapes[0]}, and should be {shapes[1]}.")
    policy.load_state_dict({key: torch.tensor(value) for key, value in given.items()}, strict=False)
