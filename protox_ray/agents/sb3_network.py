"""Rebuilding a saved policy, of any Stable-Baselines3 version, with today's classes."""

import inspect
import re
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.policies import BasePolicy

from protox_ray.agents.native import refuse_shifted
from protox_ray.agents.sb3_file import LIBRARY_POLICIES, SavedModel
from protox_ray.envs.interface import Interface
from protox_ray.envs.spaces import is_picture
from protox_ray.errors import ProtoxError, failing_as

Weights = dict[str, torch.Tensor]

# The parts of a policy that play no part in choosing the deterministic action.
_UNUSED = re.compile(
    r"^(critic|\w+_target\.|(mlp_extractor\.)?value_net\.|vf_features_extractor\.)"
    r"|^(actor\.)?(log_std|sde_features_extractor)"
)


def rebuild(saved: SavedModel, seen: Space, interface: Interface, *, scaled: bool) -> BasePolicy:
    """The saved policy, after checking that it fits the environment.

    Args:
        seen: The environment's observations, as `as_learnt` gives them.
        scaled: Whether they reach the network through `VecNormalize`, and so as floats.
    """
    policy_class, arguments = saved.policy_class(), saved.policy_arguments()
    for name in ("observation_space", "action_space"):
        refuse_shifted(int(saved.space(name).get("start", 0)), saved.path)
    observation_space = _observation_space(saved, seen, interface, scaled)
    action_space = _action_space(saved, interface)
    weights = saved.weights
    accepted = inspect.signature(policy_class).parameters
    if LIBRARY_POLICIES.fullmatch(policy_class.__module__):
        weights = _without_shared_layers(weights)
        arguments |= _layers(weights, arguments)
        arguments |= {"optimizer_class": _no_optimizer} if "optimizer_class" in accepted else {}
    if "lr_schedule" in accepted or "args" in accepted:
        arguments["lr_schedule"] = lambda _: 0.0
    if saved.data.get("use_sde"):
        arguments["use_sde"] = True
    with failing_as(f"{saved.path} doesn't fit {interface.spec.id}"), torch.random.fork_rng([]):
        policy = policy_class(observation_space, action_space, **arguments)
    _load_acting_weights(policy, weights, f"{saved.path} doesn't fit {interface.spec.id}")
    policy.set_training_mode(False)
    return policy


def _no_optimizer(*_: Any, **__: Any) -> None:
    """Acting needs none, and torch takes seconds to import what its first one uses."""


def _observation_space(
    saved: SavedModel, space: Space, interface: Interface, scaled: bool
) -> Space:
    """The space that the network takes, with pictures turned as the agent was trained on them."""
    stored = saved.space("observation_space")
    if stored["kind"] == type(space).__name__:
        if isinstance(space, spaces.Discrete) and int(stored["n"]) == space.n:
            return space
        if isinstance(space, spaces.Box) and is_picture(space.shape):
            if stored["shape"] in (space.shape, (space.shape[-1], *space.shape[:-1])):
                return _picture_space(saved, space, scaled)
        elif isinstance(space, spaces.Box) and stored["shape"] == space.shape:
            return space
        if isinstance(space, spaces.Dict):
            # The network joins a Dict's parts in the order that its space had in training.
            keys = re.findall(r"'([^']*)'(?:: |, )(?:Box|Discrete)\(", str(stored.get("spaces")))
            if sorted(keys) == sorted(space):
                return spaces.Dict([(key, space[key]) for key in keys])
    raise _misfit(saved, interface, "observations", stored, space)


def _picture_space(saved: SavedModel, space: spaces.Box, scaled: bool) -> spaces.Box:
    """SB3 divides bytes by 255 and leaves floats as they are, so the two must not be confused."""
    stored = saved.space("observation_space")
    in_bytes = stored["dtype"] == "uint8"
    if in_bytes != (space.dtype == np.uint8) and not scaled:
        raise ProtoxError(
            f"{saved.path} learnt from pictures of {stored['dtype']}, and the environment shows "
            f"{space.dtype}. Pass the wrapper that converted them with --wrapper, or the "
            "statistics with --vecnormalize."
        )
    if in_bytes:
        return spaces.Box(0, 255, stored["shape"], np.uint8)
    return spaces.Box(-np.inf, np.inf, stored["shape"])


def _action_space(saved: SavedModel, interface: Interface) -> Space:
    space, stored = interface.action_space, saved.space("action_space")
    if stored["kind"] == type(space).__name__:
        if isinstance(space, spaces.Discrete) and int(stored["n"]) == space.n:
            return spaces.Discrete(int(space.n))
        if isinstance(space, spaces.Box) and stored["shape"] == space.shape:
            for side, bounds in (("low", space.low), ("high", space.high)):
                printed = np.array(re.sub(r"[][]|\.\.\.", " ", stored[side]).split(), float)
                if printed.size == bounds.size and not np.allclose(printed, bounds.ravel()):
                    raise _misfit(saved, interface, "actions", stored, space)
            return space
    raise _misfit(saved, interface, "actions", stored, space)


def _misfit(
    saved: SavedModel, interface: Interface, what: str, stored: dict[str, Any], space: Space
) -> ProtoxError:
    details = {
        "Discrete": stored.get("n"),
        "Box": f"{stored.get('low')}, {stored.get('high')}"
        if what == "actions"
        else stored["shape"],
    }.get(stored["kind"], stored.get("spaces", ""))
    shown = f"Box({space.shape})" if isinstance(space, spaces.Box) and what != "actions" else space
    return ProtoxError(
        f"{saved.path} doesn't fit {interface.spec.id}: its {what} are "
        f"{stored['kind']}({details}), and the environment's are {shown}. Check --env, its "
        "arguments and wrappers, and any frame stacking (--agent-arg frame_stack=N)."
    )


def _without_shared_layers(weights: Weights) -> Weights:
    """Move the layers that actor and critic shared before SB3 1.8 to the front of the actor."""
    shared = 2 * len(_widths(weights, "mlp_extractor.shared_net"))  # each has its activation
    moved = {}
    for key, value in weights.items():
        if layer := re.fullmatch(r"mlp_extractor\.(shared|policy)_net\.(\d+)\.(.+)", key):
            index = int(layer[2]) + (shared if layer[1] == "policy" else 0)
            moved[f"mlp_extractor.policy_net.{index}.{layer[3]}"] = value
        else:
            moved[key] = value
    return moved


def _layers(weights: Weights, arguments: dict[str, Any]) -> dict[str, Any]:
    """`net_arch` as the weights have it, since its meaning and its defaults have changed."""
    if "value_net.weight" in weights:
        return {"net_arch": {"pi": _widths(weights, "mlp_extractor.policy_net"), "vf": []}}
    if "net_arch" in arguments or not any(key.startswith("critic_target") for key in weights):
        return {}
    if any(key.startswith("actor_target") for key in weights):  # TD3 and DDPG
        return {"net_arch": _widths(weights, "actor.mu")[:-1]}
    return {"net_arch": _widths(weights, "actor.latent_pi")}  # SAC and TQC


def _widths(weights: Weights, network: str) -> list[int]:
    names = (f"{network}.{index}.weight" for index in range(0, len(weights), 2))
    return [len(weights[name]) for name in names if name in weights]


def _load_acting_weights(policy: BasePolicy, weights: Weights, fault: str) -> None:
    """Load every weight that acting uses; one missing, left over or misshapen is an error."""
    wanted = {key: value for key, value in policy.state_dict().items() if not _UNUSED.search(key)}
    given = {key: value for key, value in weights.items() if not _UNUSED.search(key)}
    for key in wanted.keys() - given.keys():
        # Before SB3 1.7 the actor had no feature extractor of its own.
        if key.removeprefix("pi_") in given:
            given[key] = given[key.removeprefix("pi_")]
    for key in sorted(wanted.keys() | given.keys()):
        shapes = [tuple(side[key].shape) if key in side else "absent" for side in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise ProtoxError(f"{fault}: its {key} is {shapes[0]}, and should be {shapes[1]}.")
    policy.load_state_dict(given, strict=False)
