"""The settings of ProtoX."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from protox_ray.settings import Settings

# Up to this width, A is square and can be held near an isometry. The penalty's cost is cubic.
WIDEST_ISOMETRY = 1024
QUADRUPLET_WEIGHTS = {"supervised": 0.0, "paper": 1.0, "authors": 1.0}
# What the `authors` recipe sets, where the user doesn't.
AUTHORS = {
    "encoder": "resnet18",
    "embedding": "map",
    "dimensions": 4608,
    "encoder_steps": 0,
    "per_action": 50,
    "projections": 8,
    "separation": 1e-4,
    "clustering": 4e-4,
    "representability": 1e-5,
    "representability_power": 1,
    "isometry": 0.0,
    "own_action": False,
}
# With the agent at hand, pre-training has only to choose the prototypes.
STEPS_BEFORE_TUTORING, TUTORING_STEPS = 1500, 10_000


class EncoderSettings(Settings):
    """How the encoder is pre-trained.

    Attributes:
        recipe: `paper` is a VAE with the quadruplet loss. `supervised` adds an action head during
            pre-training, and an appearance part to the embedding. `authors` is what the authors'
            public notebook does: an untrained ResNet's map, under a free A.
        embedding: The VAE's `mean`, or the network's last feature `map`, unpooled.
        dimensions: The width of the mean, or how many of the map's principal components are kept.
        encoder_steps: Gradient steps, each on a batch of 64 states.
        hidden_rows: The encoder doesn't see this many rows at the top, where games keep the score.
        quadruplet: The weight of equation 1, beside 1 for the reconstruction error. Unset, 1, or
            0 in the `supervised` recipe, where the action head does its work.
        margin_near: m1 of equation 1.
        margin_far: m2 of equation 1.
        window: δ, the most steps between states that count as close in time.
        appearance: The spread of the appearance part, as a multiple of the learnt part's.
            Unset, the least that keeps prototypes looking like their states.
        soft_labels: The weight of predicting the agent's scores, where the demonstrations have
            them, beside 1 for predicting its action.
    """

    recipe: Literal["supervised", "paper", "authors"] = "supervised"
    encoder: Literal["compact", "resnet18"] = "compact"
    embedding: Literal["mean", "map"] = "mean"
    dimensions: int = Field(64, ge=2, le=4608)
    encoder_steps: int = Field(4000, ge=0)
    hidden_rows: int = Field(0, ge=0)
    learning_rate: float = Field(2e-3, gt=0)
    quadruplet: float | None = Field(None, ge=0)
    margin_near: float = Field(2.0, ge=0)
    margin_far: float = Field(2.5, ge=0)
    window: int = Field(15, ge=1)
    appearance: float | None = Field(None, ge=0)
    soft_labels: float = Field(4.0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _as_the_authors(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("recipe") == "authors":
            return {k: v for k, v in AUTHORS.items() if k in cls.model_fields} | values
        return values

    @property
    def quadruplet_weight(self) -> float:
        return QUADRUPLET_WEIGHTS[self.recipe] if self.quadruplet is None else self.quadruplet


class LayerSettings(Settings):
    """How the isometry, prototype and evidence layers are trained.

    Attributes:
        per_action: K, the prototypes that each action starts with.
        max_prototypes: How many may remain. Unset, 16 or two for each action, whichever is more.
        projections: Training runs for this many times 25 epochs, projecting after each.
        separation: The weight of pushing prototypes away from other actions' states (λ1).
        clustering: The weight of pulling each state to a prototype of its own action (λ2).
        representability: The weight of keeping each prototype near some real state (λ3).
        representability_power: 2 squares that distance, as equation 6 does.
        isometry: The weight of keeping A from distorting distances (λ4). With 0, A is free.
        isometry_layer: False holds A at the identity.
        own_action: Whether a prototype is projected only onto states of its own action.
    """

    per_action: int = Field(8, ge=1, le=1000)
    max_prototypes: int | None = Field(None, ge=1)
    projections: int = Field(3, ge=1, le=1000)
    separation: float = Field(1e-3, ge=0)
    clustering: float = Field(2e-2, ge=0)
    representability: float = Field(1e-4, ge=0)
    representability_power: Literal[1, 2] = 2
    isometry: float = Field(0.5, ge=0)
    isometry_layer: bool = True
    own_action: bool = True


class TutoringSettings(Settings):
    """How a model of the `supervised` recipe learns from the agent itself, where that is given.

    Attributes:
        agent_steps: Gradient steps on its answers. Unset, 10,000, or twice `encoder_steps` where
            that is set. With 0, the agent only checks the maps.
        fresh_steps: Steps of new play to learn from, given an environment. Unset, 12 for each
            gradient step on an Atari game, whose emulator is quick, and else 3.
    """

    agent_steps: int | None = Field(None, ge=0)
    fresh_steps: int | None = Field(None, ge=0, le=2_000_000)


class ModelSettings(EncoderSettings, LayerSettings, TutoringSettings):
    """How a whole model is trained.

    Attributes:
        max_train_steps: Training keeps this many steps in memory, and learns from no more.
    """

    max_train_steps: int = Field(100_000, ge=100)

    @model_validator(mode="after")
    def _wide_means_free(self) -> Self:
        free = self.embedding == "map" and self.isometry == 0 and self.isometry_layer
        if self.dimensions > WIDEST_ISOMETRY and not free:
            raise ValueError(
                f"More than {WIDEST_ISOMETRY} dimensions need embedding=map and a free A, which is "
                "isometry=0. Set fewer dimensions"
            )
        return self

    def for_tutoring(self, quick_emulator: bool) -> Self:
        """With every number of steps settled, for a run that has the agent."""
        usual, given = self.recipe == "supervised", "encoder_steps" in self.model_fields_set
        steps = self.agent_steps
        if steps is None:
            steps = usual * (2 * self.encoder_steps if given else TUTORING_STEPS)
        fresh = (
            steps * (12 if quick_emulator else 3) if self.fresh_steps is None else self.fresh_steps
        )
        shorter = {"encoder_steps": STEPS_BEFORE_TUTORING} if steps and not given else {}
        return self.replace(agent_steps=steps, fresh_steps=fresh, **shorter)
