"""The encoder's first stage: each part of a state standardised, and put through its own network."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.parts import Camera
from protox_ray.prototypes.encoder.appearance import block_side
from protox_ray.prototypes.encoder.networks import BACKBONES, patch_side, patches
from protox_ray.prototypes.settings import EncoderSettings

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

    def newest(self, pictures: Tensor) -> Tensor:
        return pictures[:, -self.camera.colours :]

    def observe(self, batches: Callable[[], Iterable[Tensor]], count: int) -> None:
        """Take the background and the contrast from `count` sample states, a batch at a time."""
        self.mean_frame.copy_(sum(self.newest(b).float().sum(dim=0) for b in batches()) / count)
        gaps = (self.newest(batch) - self.mean_frame for batch in batches())
        squares = sum(float(gap.double().square_().sum()) for gap in gaps)
        self.contrast.fill_(max(1, squares / (count * self.mean_frame.numel() - 1)) ** 0.5)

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

    def thumbnail(self, pictures: Tensor) -> Tensor:
        """That of `appearance.thumbnails`, less the background's."""
        gap = self.newest(pictures) - self.mean_frame
        return F.avg_pool2d(gap, block_side(self.camera)).flatten(1)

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
