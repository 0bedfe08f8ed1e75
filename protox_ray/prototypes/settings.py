"""The settings of ProtoX."""

from typing import Literal

from pydantic import Field

from protox_ray.settings import Settings


class EncoderSettings(Settings):
    """How the encoder is pre-trained.

    Attributes:
        recipe: `paper` is a VAE with the quadruplet loss. `supervised` adds an action head during
            pre-training, and an appearance part to the embedding.
        encoder_steps: Gradient steps, each on a batch of 64 states.
        quadruplet: The weight of equation 1, beside 1 for the reconstruction error. Unset, 1 in
            the `paper` recipe, and 0.05 where the action head does most of its work.
        margin_near: m1 of equation 1.
        margin_far: m2 of equation 1.
        window: δ, the most steps between states that count as close in time.
        appearance: The spread of the appearance part, as a multiple of the learnt part's.
            Unset, the least that keeps prototypes looking like their states.
        soft_labels: The weight of predicting the agent's scores, where the demonstrations have
            them, beside 1 for predicting its action.
    """

    recipe: Literal["supervised", "paper"] = "supervised"
    encoder: Literal["compact", "resnet18"] = "compact"
    dimensions: int = Field(64, ge=2, le=1024)
    encoder_steps: int = Field(4000, ge=1)
    learning_rate: float = Field(2e-3, gt=0)
    quadruplet: float | None = Field(None, ge=0)
    margin_near: float = Field(2.0, ge=0)
    margin_far: float = Field(2.5, ge=0)
    window: int = Field(15, ge=1)
    appearance: float | None = Field(None, ge=0)
    soft_labels: float = Field(4.0, ge=0)


class LayerSettings(Settings):
    """How the isometry, prototype and evidence layers are trained.

    Attributes:
        per_action: K, the prototypes that each action starts with.
        max_prototypes: How many may remain. Unset, 16 or two for each action, whichever is more.
        projections: Training runs for this many times 25 epochs, projecting after each.
        separation: λ1 of equation 7.
        clustering: λ2.
        representability: λ3.
        isometry: λ4.
        isometry_layer: False holds A at the identity.
    """

    per_action: int = Field(8, ge=1, le=1000)
    max_prototypes: int | None = Field(None, ge=1)
    projections: int = Field(3, ge=1, le=1000)
    separation: float = Field(1e-3, ge=0)
    clustering: float = Field(2e-2, ge=0)
    representability: float = Field(1e-4, ge=0)
    isometry: float = Field(0.5, ge=0)
    isometry_layer: bool = True


class ModelSettings(EncoderSettings, LayerSettings):
    """How a whole model is trained.

    Attributes:
        max_train_steps: Training keeps this many steps in memory, and learns from no more.
    """

    max_train_steps: int = Field(100_000, ge=100)
