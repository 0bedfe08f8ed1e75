"""The encoder's networks: from states cut into patches to features (batch, width)."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from protox_ray.envs.observations.frames import SIDE, STACK

PATCH = 4
GRID = SIDE // PATCH


def patches(states: Tensor) -> Tensor:
    """uint8 (batch, 4, 84, 84) to (batch, 64, 21, 21): a CPU convolves many channels faster.

    This is `pixel_unshuffle` with the channels last, moving each patch's row as one 32-bit word.
    """
    words = states.contiguous().view(torch.int32).unflatten(2, (GRID, PATCH))
    moved = words.permute(0, 2, 4, 1, 3).contiguous().view(torch.uint8)
    return moved.flatten(3).permute(0, 3, 1, 2)


class Backbone(NamedTuple):
    """The first `map_depth` of the `layers` give a feature map, and the rest pool it."""

    layers: nn.Sequential
    width: int
    map_depth: int
    map_width: int


def compact() -> Backbone:
    """Three convolutions, the first within each patch."""
    layers = nn.Sequential(
        *_convolution(STACK * PATCH**2, 32, kernel=1, stride=1),
        nn.ReLU(inplace=True),
        *_convolution(32, 48, kernel=3, stride=2),
        nn.ReLU(inplace=True),
        *_convolution(48, 48, kernel=3, stride=1),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(48 * 8 * 8, 256),
        nn.ReLU(inplace=True),
    )
    return Backbone(layers, 256, len(layers) - 3, 48 * 8 * 8)


def resnet18() -> Backbone:
    """ResNet-18 (He et al., 2016) without its classifier."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    layers = nn.Sequential(
        nn.PixelShuffle(PATCH),
        *_convolution(STACK, 64, kernel=7, stride=2, padding=3),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, stride=2, padding=1),
        *(_Residual(inputs, outputs) for inputs, outputs in pairwise(widths)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    return Backbone(layers, widths[-1], len(layers) - 2, widths[-1] * 3 * 3)


BACKBONES = {"compact": compact, "resnet18": resnet18}


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int, padding: int = 0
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
