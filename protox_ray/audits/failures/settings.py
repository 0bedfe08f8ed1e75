"""The settings of an audit."""

from pydantic import Field, field_validator

from protox_ray.audits.criterion import Criterion
from protox_ray.settings import Settings

MOST_RESCUES = 1000


class AuditSettings(Settings):
    """How a policy is audited.

    Attributes:
        episodes: Unset, as many as a fixed number of steps allows.
        fail: What counts as a failure. Unset, an outlier in return.
        rescues: For how many of the worst failures the decisive step is sought.
        tries: The most replays of one failure with one kind of change. Unset, it goes by steps.
        simulate: Whether a stock task's compiled dynamics may screen the episodes.
    """

    episodes: int | None = Field(None, ge=1, le=1_000_000_000)
    fail: str | None = None
    rescues: int = Field(10, ge=0, le=MOST_RESCUES)
    tries: int | None = Field(None, ge=1, le=1_000_000)
    simulate: bool = True

    @field_validator("fail")
    @classmethod
    def _in_plain_form(cls, text: str | None) -> str | None:
        return None if text is None else str(Criterion.parse(text))

    @property
    def criterion(self) -> Criterion | None:
        return None if self.fail is None else Criterion.parse(self.fail)

    @property
    def key(self) -> str | None:
        """The key of the info that tells a failure, if one does."""
        return self.criterion.key if self.criterion else None
