"""Any SB3 policy, run by its own library."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces

from protox_ray.agents.normalization import by_key
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.rebuilding import rebuild
from protox_ray.agents.sb3.spaces import is_image
from protox_ray.errors import failing_as


@dataclass(frozen=True)
class TorchActor:
    """An `Actor` in torch. Its memory is an LSTM's two (layers, batch, size)."""

    policy: Any
    gives_scores: bool
    gives_q_values: bool
    masked: bool
    remembers: bool

    @torch.no_grad()
    def __call__(self, observations: Any, masks: Any, memory: Any) -> tuple[np.ndarray, Any]:
        if not self.gives_scores:
            allowed = {"action_masks": masks} if self.masked else {}
            return self.policy.predict(observations, memory, deterministic=True, **allowed)
        tensors, _ = self.policy.obs_to_tensor(observations)
        if self.remembers:
            return self._remembering(tensors, memory)
        return self._scores(tensors).numpy(), None

    def _scores(self, tensors: Any) -> torch.Tensor:
        policy = self.policy
        if hasattr(policy, "q_net"):
            return policy.q_net(tensors)
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(tensors).mean(dim=1)
        if hasattr(policy, "get_distribution"):
            return policy.get_distribution(tensors).distribution.logits
        return policy.action_net(policy.extract_features(tensors, policy.features_extractor))

    def _remembering(self, tensors: Any, memory: Any) -> tuple[np.ndarray, Any]:
        count = len(next(iter(by_key(tensors).values())))
        if memory is None:
            layers, _, size = self.policy.lstm_hidden_state_shape
            memory = np.zeros((2, layers, count, size), np.float32)
        before, starts = tuple(map(torch.tensor, memory)), torch.zeros(count)
        distribution, after = self.policy.get_distribution(tensors, before, starts)
        return distribution.distribution.logits.numpy(), tuple(part.numpy() for part in after)


def as_torch_actor(saved: SavedModel, shown: Space, actions: Space) -> TorchActor:
    """The saved network, for an environment that fits it and shows this."""
    ours = by_key(shown)
    # The network joins a Dict's parts in the order that its space had in training.
    parts = {key: _taken(ours[key], part) for key, part in by_key(saved.observation_space).items()}
    taken = parts[None] if None in parts else spaces.Dict(list(parts.items()))
    with failing_as(f"Can't rebuild the network of {saved.name}"):
        policy = rebuild(saved, taken, actions)
    # A class that chooses its action in a way of its own is asked for that, and not for scores.
    choosing = (getattr(type(policy), name).__module__ for name in ("predict", "_predict"))
    usual = all(module.startswith(("stable_baselines3.", "sb3_contrib.")) for module in choosing)
    return TorchActor(
        policy,
        gives_scores=usual and isinstance(actions, spaces.Discrete),
        gives_q_values=hasattr(policy, "q_net") or hasattr(policy, "quantile_net"),
        masked="action_masks" in inspect.signature(policy.predict).parameters,
        remembers=hasattr(policy, "lstm_hidden_state_shape"),
    )


def _taken(ours: Space, theirs: Space) -> Space:
    """The file's word decides what is a picture. For the rest, the environment's is more exact."""
    alike = ours.shape == theirs.shape and isinstance(ours, type(theirs))
    return theirs if not alike or is_image(ours) or is_image(theirs) else ours
