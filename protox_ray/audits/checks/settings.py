"""The settings of a check."""

from typing import Any

from pydantic import Field, field_validator

from protox_ray.requirements import check_rule
from protox_ray.settings import Settings


class CheckSettings(Settings):
    """How policies are checked.

    Attributes:
        require: The rules.
        episodes: How many each plays. Unset, until every rule is decided.
        max_env_steps: A limit on real steps, all policies together.
    """

    require: tuple[str, ...] = ()
    episodes: int | None = Field(None, ge=1, le=10_000_000)
    max_env_steps: int | None = Field(None, ge=1)

    @field_validator("require", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("require")
    @classmethod
    def _well_formed(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check_rule(text).strip() for text in texts))
