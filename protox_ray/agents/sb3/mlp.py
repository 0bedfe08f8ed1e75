"""A stock MLP policy in NumPy alone.

Importing torch and Stable-Baselines3 takes seconds in each process, and `predict` costs many times
what such a network does. Whatever isn't recognised in full here is left to them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.spaces import is_image
from protox_ray.agents.sb3.weights import Weights, plays_a_part, under_todays_names, widths


class _Layout(NamedTuple):
    """Where a policy class keeps its layers, and its defaults.

    Attributes:
        body: A sequence of layers. Its last is the output, unless there is a `head`.
        squashes: Whether quantities go through tanh, and are stretched to their bounds.
    """

    body: str
    head: str | None = None
    activation: str = "ReLU"
    squashes: bool = False


_ACTOR_CRITIC = _Layout("mlp_extractor.policy_net", "action_net", "Tanh")
_SOFT_ACTOR = _Layout("actor.latent_pi", "actor.mu", squashes=True)
_LAYOUTS = {
    "ActorCriticPolicy": _ACTOR_CRITIC,
    "MaskableActorCriticPolicy": _ACTOR_CRITIC,
    "DQNPolicy": _Layout("q_net.q_net"),
    "QRDQNPolicy": _Layout("quantile_net.quantile_net"),
    "SACPolicy": _SOFT_ACTOR,
    "TQCPolicy": _SOFT_ACTOR,
    "TD3Policy": _Layout("actor.mu", squashes=True),
    "ARSPolicy": _Layout("action_net", squashes=True),
    "ARSLinearPolicy": _Layout("action_net"),
}
_ACTIVATIONS = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "SiLU": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}
# Each of these is read below, shows in the weights, or plays no part in the deterministic action.
_KNOWN_ARGUMENTS = {
    *("activation_fn", "squash_output", "clip_mean", "use_sde"),
    *("net_arch", "n_quantiles", "with_bias"),
    *("log_std_init", "full_std", "use_expln", "ortho_init", "n_critics", "normalize_images"),
    "share_features_extractor",
}

# A matrix (inputs, outputs) and a bias.
Layer = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Mlp:
    """An `Actor` in NumPy.

    Attributes:
        limit: Quantities are clipped to ± this, then go through `tanh` if that is set, and are
            then stretched from −1..1 to their bounds if `stretches` is set, or else clipped.
    """

    layers: tuple[Layer, ...]
    activation: str
    actions: Space
    limit: float
    tanh: bool
    stretches: bool
    gives_q_values: bool
    masked: bool

    remembers: ClassVar[bool] = False

    @property
    def gives_scores(self) -> bool:
        return isinstance(self.actions, spaces.Discrete)

    def __call__(self, observations: Any, masks: Any, memory: None) -> tuple[np.ndarray, None]:
        values = observations.reshape(len(observations), -1).astype(np.float32, copy=False)
        activate: Any = _ACTIVATIONS[self.activation]
        for matrix, bias in self.layers[:-1]:
            values = activate(values @ matrix + bias)
        matrix, bias = self.layers[-1]
        values = values @ matrix + bias
        if isinstance(self.actions, spaces.Box):
            return self._quantities(
                values, self.actions.low.ravel(), self.actions.high.ravel()
            ), None
        return values, None

    def _quantities(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self.limit:
            values = values.clip(-self.limit, self.limit)
        if self.tanh:
            values = np.tanh(values)
        return low + 0.5 * (values + 1) * (high - low) if self.stretches else values.clip(low, high)


def as_mlp(saved: SavedModel, actions: Space) -> Mlp | None:
    """The saved network, if it is a stock MLP from a Box to one choice or to quantities."""
    name, arguments = (saved.stock_class() or "").partition(":")[2], saved.policy_arguments()
    layout, seen = _LAYOUTS.get(name), saved.observation_space
    if not (layout and arguments.keys() <= _KNOWN_ARGUMENTS):
        return None
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        return None
    if not isinstance(seen, spaces.Box) or is_image(seen):
        return None
    stock = {f"<class 'torch.nn.modules.activation.{known}'>": known for known in _ACTIVATIONS}
    activation = layout.activation
    if "activation_fn" in arguments and not (
        activation := stock.get(str(arguments["activation_fn"]), "")
    ):
        return None
    sde = bool(saved.data.get("use_sde") or arguments.get("use_sde"))
    limit = arguments.get("clip_mean", 2.0) if sde and layout is _SOFT_ACTOR else 0
    head = f"{layout.head}.0" if limit > 0 else layout.head  # the clipping is a layer after it
    layers = _layers(under_todays_names(saved.weights), layout.body, head, biased="ARS" not in name)
    quantiles = arguments.get("n_quantiles", 200) if name == "QRDQNPolicy" else 1
    sizes = [spaces.flatdim(seen), *(size for m, _ in layers for size in m.shape)]
    sizes.append(quantiles * spaces.flatdim(actions))
    if not layers or sizes[::2] != sizes[1::2]:
        return None
    # The mean over the quantiles is linear, so it is taken of the weights, once.
    matrix, bias = (w.reshape(*w.shape[:-1], quantiles, -1).mean(axis=-2) for w in layers[-1])
    stretches = arguments.get("squash_output", layout.squashes)
    return Mlp(
        (*layers[:-1], (matrix, bias)),
        activation,
        actions,
        limit=max(limit, 0),
        tanh=stretches and (sde or layout is not _ACTOR_CRITIC),
        stretches=stretches,
        gives_q_values="DQN" in name,
        masked="Maskable" in name,
    )


def _layers(weights: Weights, body: str, head: str | None, *, biased: bool) -> list[Layer]:
    """No layers at all, unless they use up exactly the weights that play a part."""
    names = [f"{body}.{2 * index}" for index in range(len(widths(weights, body)))]
    names += [head] if head else []
    biased = biased or any(key.endswith(".bias") for key in weights)
    wanted = {f"{name}.{part}" for name in names for part in ("weight", "bias")[: 1 + biased]}
    if wanted != set(filter(plays_a_part, weights)):
        return []
    layers = []
    for name in names:
        matrix = weights[f"{name}.weight"]
        bias = weights.get(f"{name}.bias", np.zeros(matrix.shape[:1]))
        if matrix.ndim != 2 or bias.shape != matrix.shape[:1]:
            return []
        layers.append((np.ascontiguousarray(matrix.T, np.float32), bias.astype(np.float32)))
    return layers
