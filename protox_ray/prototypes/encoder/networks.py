"""A camera's networks: from its pictures, cut into patches, to features (batch, width)."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.envs.observations.parts import Camera

# A picture of any size is cut into about this many patches a side, so the network past its first
# layer costs much the same. With fewer than the least, two convolutions would leave nothing.
USUAL_GRID, LEAST_GRID = 21, 8
_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def patch_side(camera: Camera) -> int:
    """A power of two: 4 for an Atari frame, and 8 for 224×224."""
    usual = round(math.log2(math.sqrt(camera.height * camera.width) / USUAL_GRID))
    largest = math.floor(math.log2(min(camera.height, camera.width) / LEAST_GRID))
    return 2 ** max(0, min(usual, largest))


def grid_of(camera: Camera) -> tuple[int, int]:
    """How many rows and columns of patches cover its pictures."""
    side = patch_side(camera)
    return math.ceil(camera.height / side), math.ceil(camera.width / side)


def patches(pictures: Tensor, side: int) -> Tensor:
    """(batch, planes, H, W) to (batch, planes · side², H / side, W / side), padded with zeros.

    A CPU convolves many channels faster. This is `pixel_unshuffle` with the channels last, moving
    each patch's row in whole words.
    """
    below, beside = (-length % side for length in pictures.shape[2:])
    padded = F.pad(pictures, (0, beside, 0, below)) if below or beside else pictures.contiguous()
    words = padded.view(_WORDS[min(8, side * padded.element_size())])
    rows = words.unflatten(3, (padded.shape[3] // side, -1)).unflatten(2, (-1, side))
    moved = rows.permute(0, 2, 4, 1, 3, 5).contiguous().flatten(3)
    return moved.view(pictures.dtype).permute(0, 3, 1, 2)


class Backbone(NamedTuple):
    """The first `map_depth` of the `layers` give a feature map, and the rest pool it."""

    layers: nn.Sequential
    width: int
    map_depth: int
    map_width: int


def compact(camera: Camera) -> Backbone:
    """Three convolutions, the first within each patch."""
    rows, columns = grid_of(camera)
    # Unpadded, a stride of 2 would never see the last of an even number of patches.
    padding = 1 - rows % 2, 1 - columns % 2
    map_width = 48 * (rows // 2 - 2) * (columns // 2 - 2)
    layers = nn.Sequential(
        *_convolution(camera.shape[0] * patch_side(camera) ** 2, 32, kernel=1, stride=1),
        nn.ReLU(inplace=True),
        *_convolution(32, 48, kernel=3, stride=2, padding=padding),
        nn.ReLU(inplace=True),
        *_convolution(48, 48, kernel=3, stride=1),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(map_width, 256),
        nn.ReLU(inplace=True),
    )
    return Backbone(layers, 256, len(layers) - 3, map_width)


def resnet18(camera: Camera) -> Backbone:
    """ResNet-18 (He et al., 2016) without its classifier."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    layers = nn.Sequential(
        nn.PixelShuffle(patch_side(camera)),
        *_convolution(camera.shape[0], 64, kernel=7, stride=2, padding=3),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, stride=2, padding=1),
        *(_Residual(inputs, outputs) for inputs, outputs in pairwise(widths)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    cells = math.prod(math.ceil(count * patch_side(camera) / 32) for count in grid_of(camera))
    return Backbone(layers, widths[-1], len(layers) - 2, widths[-1] * cells)


BACKBONES = {"compact": compact, "resnet18": resnet18}


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int, padding: int | tuple[int, int] = 0
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.body = nn.Sequential(
            *_convolution(inputs, outputs, kernel=3, stride=stride, padding=1),
            nn.ReLU(inplace=True),
            *_convolution(outputs, outputs, kernel=3, stride=1, padding=1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()
