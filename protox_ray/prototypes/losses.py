"""The paper's equations. `distances` is always ‖A·f(x_i) − p_k‖₂, (states, prototypes)."""

import torch
from torch import Tensor
from torch.nn import functional as F

BETA = 0.05
# Amounts have unit variance, and this makes an R² of 0.9 cost about what a fidelity of 0.9 does.
SQUARED_ERROR_WEIGHT = 4.0


def quadruplet(
    anchor: Tensor, positive: Tensor, near: Tensor, far: Tensor, m1: float, m2: float
) -> Tensor:
    """Equation 1, for each row of four embeddings (rows, dimensions).

    `max(‖a − p‖² − ‖a − n‖² + m1, 0) + max(‖a − p‖² − ‖n − f‖² + m2, 0)`
    """
    close = (anchor - positive).square().sum(dim=1)
    first = close - (anchor - near).square().sum(dim=1) + m1
    second = close - (near - far).square().sum(dim=1) + m2
    return first.relu() + second.relu()


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The VAE's KL(N(μ, σ²) ‖ N(0, 1)), as a mean over states and dimensions."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean()


def isometry(matrix: Tensor) -> Tensor:
    """Equation 2, `‖AᵀA − I‖²`, in the Frobenius norm.

    That bounds the paper's spectral norm, and its gradient reaches every direction at once.
    """
    return _distortion(matrix).square().sum()


def isometry_error(matrix: Tensor) -> float:
    """`‖AᵀA − I‖₂`: no squared distance is stretched or shrunk by more than this share."""
    error = float((torch.linalg.svdvals(matrix.detach()).square() - 1).abs().max())
    return max(error, 1.0) if len(matrix) < matrix.shape[1] else error  # it drops some directions


def _distortion(matrix: Tensor) -> Tensor:
    return matrix.T @ matrix - torch.eye(len(matrix), device=matrix.device)


def similarity(distances: Tensor) -> Tensor:
    """Equation 3: `exp(−β · distance)`."""
    return torch.exp(-BETA * distances)


def evidence(distances: Tensor, weights: Tensor) -> Tensor:
    """Equation 4: similarities times weights (prototypes, actions), giving (states, actions)."""
    return similarity(distances) @ weights


def cross_entropy(distances: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    """The first term of equation 7."""
    return F.cross_entropy(evidence(distances, weights), labels)


def squared_error(evidence: Tensor, amounts: Tensor) -> Tensor:
    """What takes the cross-entropy's place for continuous actions, where evidence is the action."""
    return F.mse_loss(evidence, amounts) * SQUARED_ERROR_WEIGHT


def clustering(distances: Tensor, own: Tensor) -> Tensor:
    """Equation 5, Clst: the mean distance to the nearest prototype of a state's own action.

    `own` (states, prototypes) marks those. A state with none is left out.
    """
    nearest = distances.masked_fill(~own, torch.inf).min(dim=1).values
    return nearest.masked_fill(nearest.isinf(), 0).sum() / own.any(dim=1).sum().clamp(min=1)


def separation(distances: Tensor, own: Tensor) -> Tensor:
    """Equation 5, Sep: minus the mean distance to the nearest prototype of another action."""
    return -clustering(distances, ~own)


def representability(distances: Tensor, power: int = 2) -> Tensor:
    """Equation 6, Rep: the sum of each prototype's squared distance to the batch's nearest."""
    return distances.min(dim=0).values.pow(power).sum()
