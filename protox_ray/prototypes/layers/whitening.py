"""A free A on a wide embedding, learnt in coordinates in which gradient descent is quick.

Distances to K prototypes depend on A through K linear functions of the embedding and one quadratic
that they share. So A loses little by having only `ROWS` rows, and is 36 times cheaper to train
than a square one on ResNet-18's map.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from protox_ray.prototypes.layers.layers import PrototypeLayers

ROWS = 128
# Directions with less than this share of the mean variance aren't blown up any further. With fewer
# states than dimensions the share grows, or A would learn each state by its noise.
RIDGE = 1e-2


@dataclass(frozen=True)
class Whitening:
    """`lower` is L, the Cholesky factor of the embeddings' covariance. We train B = A·L."""

    lower: Tensor

    @classmethod
    def of(cls, embeddings: Tensor) -> "Whitening":
        count, width = embeddings.shape
        covariance, ridge = embeddings.T @ embeddings / count, RIDGE * max(1, width / count) ** 2
        covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-9)
        return cls(torch.linalg.cholesky(covariance))

    def whitened(self, embeddings: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.lower.T, embeddings, upper=True, left=False)

    def start(self, embeddings: Tensor) -> Tensor:
        """The B whose A keeps the principal components, and so most of each distance."""
        axes = torch.pca_lowrank(embeddings, min(ROWS, len(embeddings)), center=False)[2]
        return axes.T @ self.lower

    def to_whitened(self, layers: PrototypeLayers) -> PrototypeLayers:
        return layers.replace(isometry=layers.isometry @ self.lower)

    def from_whitened(self, layers: PrototypeLayers) -> PrototypeLayers:
        matrix = torch.linalg.solve_triangular(self.lower, layers.isometry, upper=False, left=False)
        return layers.replace(isometry=matrix)
