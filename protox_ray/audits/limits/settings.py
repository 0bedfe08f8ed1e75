"""The settings of a stress test."""

import re
from math import isfinite
from typing import NamedTuple

from pydantic import Field, field_validator

from protox_ray.requirements.rules import ConditionTexts, RuleTexts, Texts
from protox_ray.settings import Settings

MOST_VARIED = 16
# With fewer, even episodes that lose nothing can't show that a change is stood.
LEAST_EPISODES = 40


class Span(NamedTuple):
    """The values to try for an argument of the environment. Both are ints if written so."""

    key: str
    low: float
    high: float

    @classmethod
    def read(cls, text: str) -> "Span":
        try:
            parts = re.fullmatch(r"\s*(\w+)\s*=(.+?)\.\.(?!\.)(.+)", text)
            key, *ends = parts.groups() if parts else ("",)
            low, high = (
                int(e) if re.fullmatch(r"\s*[-+]?\d{1,15}\s*", e) else float(e) for e in ends
            )
        except ValueError:
            raise ValueError(f"write KEY=LO..HI, as in friction=0.1..2, not {text!r:.80}") from None
        if not (low < high and isfinite(high - low)):
            raise ValueError(f"in {text!r:.80}, LO must be less than HI, and both finite")
        return cls(key, low, high)


class StressSettings(Settings):
    """How a policy's limits are sought.

    Attributes:
        vary: Arguments of the environment to change too, each as `KEY=LO..HI`.
        fail: Conditions, any of which fails an episode. Losing a tenth of the others breaks it.
        require: Rules. With these or `fail`, the return alone no longer breaks it.
        episodes: The most that are played at one size of a change.
        max_env_steps: A limit on real steps, all policies and replays together.
    """

    vary: Texts = Field((), max_length=MOST_VARIED)
    fail: ConditionTexts = ()
    require: RuleTexts = ()
    episodes: int | None = Field(None, ge=LEAST_EPISODES, le=100_000)
    max_env_steps: int = Field(2_000_000, ge=1)

    @field_validator("vary")
    @classmethod
    def _each_key_once(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        keys = [Span.read(text).key for text in texts]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"{twice[0]} is varied twice. Give it one range")
        return texts
