"""f_θ: from a state to its embedding."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from itertools import pairwise, starmap
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from protox_ray.data.states import StoredStates
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.prototypes.encoder.appearance import thumbnail_size, thumbnails
from protox_ray.prototypes.encoder.inputs import CameraInput, NumberInput
from protox_ray.prototypes.settings import EncoderSettings

COMPONENTS = 32
CODE = 64  # the width of the VAE's mean, where the map is the embedding
JOINED_FEATURES = 256
# A frozen encoder takes so many states at once, or as many pixels, to stay in a CPU's cache.
BATCH, BATCH_PIXELS = 64, 2**21
# The root mean square distance between embeddings. With the paper's β = 0.05, a typical pair of
# states then has a similarity of e⁻², and close pairs are told apart from it.
TYPICAL_DISTANCE = 40.0
# For continuous actions, the spread of the other learnt dimensions beside those of the action. With
# more, states gather by band, and sums of similarities can't follow the action in between.
BESIDE_AMOUNTS = 0.3

# Many states, a batch, or what `Parts.states` makes one of.
Shown = StoredStates | States | np.ndarray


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
    """A learnt part, joined in the `supervised` recipe to the thumbnails' principal components.

    An action head pulls each action's states into one blob. The appearance part keeps them apart,
    so that a state's nearest prototype also looks like it. Numbers enter the learnt part alone, so
    one that the agent ignores needn't count.
    """

    components: Tensor
    axes: Tensor | None
    centre: Tensor
    scale: Tensor

    def __init__(self, settings: EncoderSettings, parts: Parts) -> None:
        super().__init__()
        self.settings, self.parts = settings, parts
        self.cameras = [CameraInput(camera, settings) for camera in parts.cameras]
        self.numbers = [NumberInput(len(parts.numbers))] if parts.numbers else []
        self.inputs = nn.ModuleList([*self.cameras, *self.numbers])
        self.feature_width, map_width = (
            sum(getattr(part, name) for part in self.inputs) for name in ("width", "map_width")
        )
        self.join: nn.Module = nn.Identity()
        if len(self.inputs) > 1:  # what one part means may depend on another
            self.join = nn.Sequential(nn.Linear(self.feature_width, JOINED_FEATURES), nn.ReLU())
            self.feature_width = JOINED_FEATURES
        mapped = settings.embedding == "map"
        self.mean = nn.Linear(self.feature_width, CODE if mapped else settings.dimensions)
        self.learnt_width = min(settings.dimensions, map_width) if mapped else settings.dimensions
        components = COMPONENTS if settings.recipe == "supervised" else 0
        self.width = self.learnt_width + components
        reduced = mapped and self.learnt_width < map_width
        pixels = sum(map(thumbnail_size, parts.cameras))
        self.register_buffer("axes", torch.zeros(map_width, self.learnt_width) if reduced else None)
        self.register_buffer("components", torch.zeros(pixels, components))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    @torch.no_grad()
    def observe(self, sample: StoredStates) -> None:
        """Take each part's usual value and spread, and the principal components, from a sample."""
        for camera, pictures in zip(self.cameras, sample.cameras, strict=True):
            camera.observe(pictures)
        for numbers in self.numbers:
            numbers.observe(sample.numbers)
        if count := min(*self.components.shape, len(sample)):
            small = torch.cat([self._thumbnails(batch) for batch in self._batches(sample)])
            self.components[:, :count] = torch.pca_lowrank(small, count, niter=4)[2]

    @torch.no_grad()
    def calibrate(self, states: StoredStates, appearance: float, amounts: int = 0) -> None:
        """Centre the embedding of sample states, and fix the spread of each of its parts.

        Args:
            amounts: So many of the first dimensions were trained to be a continuous action.
        """
        self.centre.zero_()
        self.scale.fill_(1)
        if self.axes is not None:
            maps = torch.cat([self.stages(self.standardise(b))[0] for b in self._batches(states)])
            count = min(self.learnt_width, len(maps))
            self.axes[:, :count] = torch.pca_lowrank(maps, count, niter=2)[2]
        raw = torch.cat([self(batch) for batch in self._batches(states)])
        ends = pairwise((0, amounts or self.learnt_width, self.learnt_width, self.width))
        for part, spread in zip(starmap(slice, ends), (1, BESIDE_AMOUNTS, appearance), strict=True):
            variance = (raw[:, part] - raw[:, part].mean(dim=0)).square().sum(dim=1).mean()
            self.scale[part] = spread / variance.sqrt().clamp(min=1e-6)
        self.centre.copy_(raw.mean(dim=0))
        variance = ((raw - self.centre) * self.scale).square().sum(dim=1).mean()
        self.scale *= TYPICAL_DISTANCE / (2 * variance).sqrt().clamp(min=1e-6)

    def _batches(self, states: StoredStates | States) -> Iterator[States]:
        pixels = sum(prod(camera.shape) for camera in self.parts.cameras)
        size = max(1, min(BATCH, BATCH_PIXELS // pixels))
        return (states[start : start + size] for start in range(0, len(states), size))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.centre.device)

    def standardise(self, states: States) -> list[Tensor]:
        """What each of `inputs` takes."""
        pairs = zip(self.cameras, states.pictures, strict=True)
        pictures = [camera.standardise(self._tensor(planes)) for camera, planes in pairs]
        return pictures + [part.standardise(self._tensor(states.numbers)) for part in self.numbers]

    def _thumbnails(self, states: States) -> Tensor:
        """Less the background's, at unit contrast."""
        background = torch.cat([camera.mean_thumbnail for camera in self.cameras])
        contrast = sum(camera.contrast for camera in self.cameras) / len(self.cameras)
        return (self._tensor(thumbnails(states, self.parts)) - background) / contrast

    def stages(self, standardised: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The parts' feature maps, side by side, and the features that are pooled from them."""
        staged = (part(values) for part, values in zip(self.inputs, standardised, strict=True))
        maps, features = (torch.cat(stage, dim=1) for stage in zip(*staged, strict=True))
        return maps, self.join(features)

    def with_features(self, states: States) -> tuple[Tensor, Tensor]:
        feature_map, features = self.stages(self.standardise(states))
        if self.settings.embedding == "mean":
            learnt = self.mean(features)
        else:
            learnt = feature_map if self.axes is None else feature_map @ self.axes
        parts = learnt, self._thumbnails(states) @ self.components
        return (torch.cat(parts, dim=1) - self.centre) * self.scale, features

    def forward(self, states: States) -> Tensor:
        """(batch, width)."""
        return self.with_features(states)[0]

    @torch.no_grad()
    def embed(self, states: Shown) -> np.ndarray:
        """Embeddings (states, width), from the frozen encoder."""
        if self.training:  # visiting every layer would be much of a lone state's cost
            self.eval()
        known = states if isinstance(states, StoredStates) else self.parts.states(states)
        with _without_tf32() if self.centre.device.type == "cuda" else nullcontext():
            return torch.cat([self(batch) for batch in self._batches(known)]).cpu().numpy()

    def on(self, device: str) -> "Encoder":
        return deepcopy(self).to(device)


def upgraded(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Up to version 2 of a model, its encoder had one grey camera, whose tensors were its own."""
    renamed = {}
    for name, tensor in tensors.items():
        new = re.sub(r"\bencoder\.(?=network|mean_frame|contrast)", "encoder.inputs.0.", name)
        renamed[new] = tensor[None] if name.endswith("encoder.mean_frame") else tensor
    return renamed
