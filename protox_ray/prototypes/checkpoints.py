"""Checkpoints and loss summaries, for both kinds of training."""

import math
from collections import defaultdict

import safetensors.torch
import torch
from torch import Tensor

from protox_ray.workers import DivergedError


def dump_tensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save(
        {k: v.detach().cpu().contiguous().clone() for k, v in tensors.items()}
    )


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{index}.{name}": value for index in state for name, value in state[index].items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        # A fused optimiser pairs numbers by their place in memory, and a file keeps no layout.
        like = parameters[int(index)]
        state[int(index)][name] = torch.empty_like(like).copy_(value) if value.ndim else value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def mean_losses(history: list[dict[str, Tensor]]) -> dict[str, float]:
    """Each term's mean over a stretch of steps, under `loss/`."""
    means = {
        f"loss/{name}": float(torch.stack([terms[name] for terms in history]).mean())
        for name in (history[0] if history else ())
    }
    if not all(map(math.isfinite, means.values())):
        raise DivergedError(
            "Training diverged: a loss became NaN or infinite. Lower the learning rate."
        )
    return means
