"""The settings of training an agent, whichever library does it."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from protox_ray.settings import Settings


class TrainSettings(Settings):
    """How an agent is trained.

    Attributes:
        steps: Steps in the environment. Unset, the preset's.
        checkpoints: How many times the agent is scored and saved along the way.
        hyperparameters: Keyword arguments of the algorithm, laid over the preset's.
    """

    algo: Literal["ppo", "a2c", "dqn", "td3", "ddpg", "sac"] = "ppo"
    library: Literal["sb3", "rllib"] = "sb3"
    steps: int | None = Field(None, ge=1)
    checkpoints: int = Field(10, ge=1, le=1000)
    hyperparameters: dict[str, Any] = {}

    @model_validator(mode="after")
    def _rllib_trains_ppo(self) -> Self:
        if self.library == "rllib" and self.algo != "ppo":
            raise ValueError(f"RLlib training is for ppo; train {self.algo} with --library sb3")
        return self
