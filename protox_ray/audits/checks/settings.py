"""The settings of a check."""

from pydantic import Field

from protox_ray.requirements import ReadingErrors, RuleTexts
from protox_ray.settings import Settings


class CheckSettings(Settings):
    """How policies are checked.

    Attributes:
        require: The rules.
        prove: Whether a rule passes only if it is proved, which takes a tree.
        error: How far off a policy may read each of these features.
        episodes: How many each plays. Unset, until every rule is decided.
        max_env_steps: A limit on real steps, all policies together.
    """

    require: RuleTexts = ()
    prove: bool = False
    error: ReadingErrors = {}
    episodes: int | None = Field(None, ge=1, le=10_000_000)
    max_env_steps: int | None = Field(None, ge=1)
