"""The layers after the encoder: near-isometry, prototypes and evidence (Figure 2)."""

import torch
from torch import Tensor, nn

from protox_ray.prototypes import losses


class PrototypeLayers(nn.Module):
    """From embeddings (states, width) to evidence (states, actions).

    Attributes:
        isometry: A, (width, width). A free one on a wide embedding has fewer rows.
        prototypes: One to a row, in the space after A.
        weights: W, (prototypes, actions).
        owners: The action, or band of actions, that each prototype stands for.
        sources: The training row that each prototype was last projected onto.
    """

    owners: Tensor
    sources: Tensor

    def __init__(
        self, isometry: Tensor, prototypes: Tensor, weights: Tensor, owners: Tensor, sources: Tensor
    ) -> None:
        super().__init__()
        self.isometry = nn.Parameter(isometry.detach().clone())
        self.prototypes = nn.Parameter(prototypes.detach().clone())
        self.weights = nn.Parameter(weights.detach().clone())
        self.register_buffer("owners", owners)
        self.register_buffer("sources", sources)

    @classmethod
    def start(
        cls,
        embeddings: Tensor,
        labels: Tensor,
        rows: Tensor,
        outputs: int,
        isometry: Tensor | None = None,
    ) -> "PrototypeLayers":
        """Prototypes at `rows`, with W at 1 for their action, else −0.5. A defaults to I."""
        own = labels[rows, None] == torch.arange(outputs, device=labels.device)
        if isometry is None:
            isometry = torch.eye(embeddings.shape[1], device=embeddings.device)
        points = embeddings[rows] @ isometry.T
        return cls(isometry, points, torch.where(own, 1.0, -0.5), labels[rows], rows)

    def __len__(self) -> int:
        return len(self.prototypes)

    def distances(self, embeddings: Tensor, pinned: Tensor | None = None) -> Tensor:
        """‖A·f(x) − p‖₂, (states, prototypes). Prototypes may be `pinned` to some embeddings."""
        prototypes = self.prototypes if pinned is None else pinned @ self.isometry.T
        return torch.cdist(embeddings @ self.isometry.T, prototypes)

    def forward(self, embeddings: Tensor) -> Tensor:
        return losses.evidence(self.distances(embeddings), self.weights)

    def terms(
        self,
        embeddings: Tensor,
        labels: Tensor,
        amounts: Tensor | None = None,
        power: int = 2,
        pinned: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The five terms of equation 7, unweighted. `power` is that of the representability."""
        distances, own = self.distances(embeddings, pinned), labels[:, None] == self.owners
        if amounts is None:
            terms = {"cross_entropy": losses.cross_entropy(distances, self.weights, labels)}
        else:
            evidence = losses.evidence(distances, self.weights)
            terms = {"squared_error": losses.squared_error(evidence, amounts)}
        terms |= {
            "separation": losses.separation(distances, own),
            "clustering": losses.clustering(distances, own),
            "representability": losses.representability(distances, power),
        }
        rows, width = self.isometry.shape
        return terms | ({"isometry": losses.isometry(self.isometry)} if rows == width else {})

    @torch.no_grad()
    def projected(self, embeddings: Tensor, labels: Tensor | None) -> "PrototypeLayers":
        """Each prototype moved onto the nearest training state (Section 3.4).

        Given `labels`, we look among states of the prototype's own action, so that its picture
        shows that action.
        """
        distances = self.distances(embeddings)
        if labels is not None:
            distances.masked_fill_(labels[:, None] != self.owners, torch.inf)
        return self.placed_at(distances.argmin(dim=0), embeddings)

    def placed_at(self, rows: Tensor, embeddings: Tensor) -> "PrototypeLayers":
        return self.replace(prototypes=embeddings[rows] @ self.isometry.T, sources=rows)

    @torch.no_grad()
    def merged(self, identities: Tensor) -> "PrototypeLayers":
        """Prototypes that are the same state as one, their weights summed. No evidence changes.

        `identities` tells, for each training row, which distinct state it is.
        """
        identity = identities[self.sources]
        first = (identity[:, None] == identity).int().argmax(dim=1)
        summed = torch.zeros_like(self.weights).index_add_(0, first, self.weights)
        return self.replace(weights=summed).only(first.unique())

    def replace(self, **changes: Tensor) -> "PrototypeLayers":
        return PrototypeLayers(**self.state_dict() | changes)

    def only(self, kept: Tensor) -> "PrototypeLayers":
        parts = (self.prototypes, self.weights, self.owners, self.sources)
        return PrototypeLayers(self.isometry, *(part[kept] for part in parts))
