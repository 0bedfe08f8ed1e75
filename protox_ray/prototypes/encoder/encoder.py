"""f_θ: from a state to its embedding."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cache
from itertools import pairwise, starmap

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.data.states import PixelStates
from protox_ray.envs.observations.frames import SIDE, STACK
from protox_ray.prototypes.encoder.networks import BACKBONES, PATCH, patches
from protox_ray.prototypes.settings import EncoderSettings

COMPONENTS = 32
CODE = 64  # the width of the VAE's mean, where the map is the embedding
BATCH = 64  # small enough to stay in a CPU's cache
# The root mean square distance between embeddings. With the paper's β = 0.05, a typical pair of
# states then has a similarity of e⁻², and close pairs are told apart from it.
TYPICAL_DISTANCE = 40.0
# For continuous actions, the spread of the other learnt dimensions beside those of the action. With
# more, states gather by band, and sums of similarities can't follow the action in between.
BESIDE_AMOUNTS = 0.3


@cache
def has_bfloat16(device: str) -> bool:
    """Whether the hardware itself has it: emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older torch can't say.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


@contextmanager
def _without_tf32() -> Iterator[None]:
    """A GPU's usual rounding of convolutions would give other figures than the CPU does later.

    `cudnn.flags` won't do: it resets each flag that it isn't given, such as `deterministic`.
    """
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


class Encoder(nn.Module):
    """A learnt part, joined in the `supervised` recipe to the newest frame's principal components.

    An action head pulls each action's states into one blob. The appearance part keeps them apart,
    so that a state's nearest prototype also looks like it.
    """

    mean_frame: Tensor
    contrast: Tensor
    components: Tensor
    axes: Tensor | None
    centre: Tensor
    scale: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network, self.feature_width, self._map_depth, map_width = BACKBONES[settings.encoder]()
        # Torch declares this form of `to` only from 2.14 on.
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        mapped = settings.embedding == "map"
        self.mean = nn.Linear(self.feature_width, CODE if mapped else settings.dimensions)
        self.learnt_width = min(settings.dimensions, map_width) if mapped else settings.dimensions
        components = COMPONENTS if settings.recipe == "supervised" else 0
        self.width = self.learnt_width + components
        reduced = mapped and self.learnt_width < map_width
        self.register_buffer("axes", torch.zeros(map_width, self.learnt_width) if reduced else None)
        self.register_buffer("mean_frame", torch.zeros(SIDE, SIDE))
        self.register_buffer("contrast", torch.ones(()))
        self.register_buffer("components", torch.zeros((SIDE // 2) ** 2, components))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    @torch.no_grad()
    def observe(self, frames: Tensor) -> None:
        """Take the background, contrast and principal components from sample frames (n, 84, 84)."""
        self.mean_frame.copy_(frames.float().mean(dim=0))
        self.contrast.copy_((frames - self.mean_frame).std().clamp(min=1))
        halves = self._half_size(frames)
        count = min(self.components.shape[1], len(frames))
        if count:
            self.components[:, :count] = torch.pca_lowrank(halves, count, niter=4)[2]

    @torch.no_grad()
    def calibrate(self, states: Tensor, appearance: float, amounts: int = 0) -> None:
        """Centre the embedding of sample states, and fix the spread of each of its parts.

        Args:
            amounts: So many of the first dimensions were trained to be a continuous action.
        """
        self.centre.zero_()
        self.scale.fill_(1)
        if self.axes is not None:
            maps = torch.cat([self.stages(self.standardise(b))[0] for b in states.split(BATCH)])
            count = min(self.learnt_width, len(maps))
            self.axes[:, :count] = torch.pca_lowrank(maps, count, niter=2)[2]
        raw = torch.cat([self(batch) for batch in states.split(BATCH)])
        ends = pairwise((0, amounts or self.learnt_width, self.learnt_width, self.width))
        for part, spread in zip(starmap(slice, ends), (1, BESIDE_AMOUNTS, appearance), strict=True):
            variance = (raw[:, part] - raw[:, part].mean(dim=0)).square().sum(dim=1).mean()
            self.scale[part] = spread / variance.sqrt().clamp(min=1e-6)
        self.centre.copy_(raw.mean(dim=0))
        variance = ((raw - self.centre) * self.scale).square().sum(dim=1).mean()
        self.scale *= TYPICAL_DISTANCE / (2 * variance).sqrt().clamp(min=1e-6)

    def standardise(self, states: Tensor) -> Tensor:
        """The network's input: uint8 states as patches, less the background, at unit contrast."""
        if rows := self.settings.hidden_rows:
            states = states.clone()
            states[:, :, :rows] = self.mean_frame[:rows].round()
        background = F.pixel_unshuffle(self.mean_frame.expand(1, STACK, -1, -1), PATCH)
        background = background.contiguous(memory_format=torch.channels_last)
        return patches(states).float().sub_(background).mul_(1 / self.contrast)

    def stages(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        """The network's feature map, flattened, and the features that it pools from that.

        Training computes them in bfloat16 where that is quicker. A frozen encoder never does, so
        that a model's answers don't depend on what the machine has.
        """
        values, device = standardised, standardised.device.type
        halved = self.training and has_bfloat16(device)
        with torch.autocast(device, torch.bfloat16) if halved else nullcontext():
            for depth, layer in enumerate(self.network):
                if depth == self._map_depth:
                    feature_map = values.permute(0, 2, 3, 1).flatten(1)
                values = layer(values)
        return feature_map.float(), values.float()

    def with_features(self, states: Tensor) -> tuple[Tensor, Tensor]:
        feature_map, features = self.stages(self.standardise(states))
        if self.settings.embedding == "mean":
            learnt = self.mean(features)
        else:
            learnt = feature_map if self.axes is None else feature_map @ self.axes
        parts = learnt, self._half_size(states[:, -1]) @ self.components
        return (torch.cat(parts, dim=1) - self.centre) * self.scale, features

    def forward(self, states: Tensor) -> Tensor:
        """uint8 (batch, 4, 84, 84) to (batch, width)."""
        return self.with_features(states)[0]

    def _half_size(self, frames: Tensor) -> Tensor:
        return F.avg_pool2d(frames - self.mean_frame, 2).flatten(1) / self.contrast

    @torch.no_grad()
    def embed(self, states: PixelStates | np.ndarray) -> np.ndarray:
        """Embeddings (states, width), from the frozen encoder."""
        self.eval()
        batches = (states[start : start + BATCH] for start in range(0, len(states), BATCH))
        device = self.centre.device
        with _without_tf32() if device.type == "cuda" else nullcontext():
            return torch.cat([self(torch.tensor(b, device=device)) for b in batches]).cpu().numpy()

    def on(self, device: str) -> "Encoder":
        return deepcopy(self).to(device)
