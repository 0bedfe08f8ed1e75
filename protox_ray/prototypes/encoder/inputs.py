"""The encoder's first stage: each part of a state standardised, and put through its own network."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.data.states import PixelStates
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.parts import Camera
from protox_ray.prototypes.encoder.appearance import block_side
from protox_ray.prototypes.encoder.networks import BACKBONES, patch_side, patches
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.workers import chunks

OBSERVED_AT_ONCE = 16
NUMBER_FEATURES = 128
# In standard deviations. A reading may be infinite, as that of a sensor which sees nothing is.
FARTHEST_NUMBER = 20.0


@cache
def has_bfloat16(device: str) -> bool:
    """Whether the hardware itself has it: emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older torch can't say.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


class CameraInput(nn.Module):
    """One camera's pictures, (batch, stack · colours, height, width) on the scale 0..255."""

    mean_frame: Tensor
    contrast: Tensor

    def __init__(self, camera: Camera, settings: EncoderSettings) -> None:
        super().__init__()
        self.camera, self._hidden_rows = camera, settings.hidden_rows
        backbone = BACKBONES[settings.encoder](camera)
        self.network, self.width, self._map_depth, self.map_width = backbone
        # Torch declares this form of `to` only from 2.14 on.
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.register_buffer("mean_frame", torch.zeros(camera.colours, camera.height, camera.width))
        self.register_buffer("contrast", torch.ones(()))

    @property
    def background(self) -> Tensor:
        """One state whose every frame is the mean."""
        return self.mean_frame.repeat(1, self.camera.stack, 1, 1)

    def observe(self, sample: PixelStates) -> None:
        """Take the background and the contrast from a sample, a few of its frames at a time."""
        newest = replace(sample, stacks=sample.stacks[:, -self.camera.colours :])
        batches = chunks(range(len(sample)), OBSERVED_AT_ONCE)
        total = sum(newest[rows].sum(axis=0, dtype=float) for rows in batches)
        mean = np.asarray(total / len(sample), np.float32)
        squares = sum(np.square(newest[rows] - mean).sum(dtype=float) for rows in batches)
        self.mean_frame.copy_(torch.from_numpy(mean))
        self.contrast.fill_(max(1, squares / (len(sample) * mean.size)) ** 0.5)

    def standardise(self, pictures: Tensor) -> Tensor:
        """The network's input: the pictures as patches, less the background, at unit contrast."""
        background = self.background
        if rows := self._hidden_rows:
            pictures = pictures.clone()
            pictures[:, :, :rows] = background[:, :, :rows].round()
        side = patch_side(self.camera)
        cut = patches(pictures, side).to(torch.float32, copy=True)
        return cut.sub_(patches(background, side)).mul_(1 / self.contrast)

    def shrunk(self, standardised: Tensor) -> Tensor:
        """What the VAE draws: one pixel for each patch, flattened."""
        return standardised.unflatten(1, (self.camera.shape[0], -1)).mean(dim=2).flatten(1)

    @property
    def mean_thumbnail(self) -> Tensor:
        return F.avg_pool2d(self.mean_frame, block_side(self.camera)).flatten()

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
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


class NumberInput(nn.Module):
    """The numbers beside the pictures, (batch, count). Their features are their map too."""

    mean: Tensor
    spread: Tensor

    width = map_width = NUMBER_FEATURES

    def __init__(self, count: int) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(count, self.width), nn.ReLU(inplace=True))
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("spread", torch.ones(count))

    def observe(self, numbers: np.ndarray) -> None:
        finite = made_finite(numbers.astype(float))
        self.mean.copy_(torch.tensor(finite.mean(axis=0)))
        self.spread.copy_(torch.tensor(np.where(np.ptp(finite, axis=0), finite.std(axis=0), 1)))

    def standardise(self, numbers: Tensor) -> Tensor:
        return (
            ((numbers - self.mean) / self.spread).float().clamp(-FARTHEST_NUMBER, FARTHEST_NUMBER)
        )

    def forward(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network(standardised)
        return features, features
