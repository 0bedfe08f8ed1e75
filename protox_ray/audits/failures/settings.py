"""The settings of an audit."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from protox_ray.requirements.rules import ConditionTexts
from protox_ray.settings import Settings

MOST_RESCUES = 1000


class AuditSettings(Settings):
    """How a policy is audited.

    Attributes:
        episodes: Unset, as many as a fixed number of steps allows.
        fail: Conditions, any of which is a failure. Unset, what the task itself calls one.
        max_env_steps: A limit on real steps, replays included.
        rescues: For how many of the worst failures the decisive step is sought.
        tries: The most replays of one failure with one kind of change. Unset, it goes by steps.
        search: The most episodes of a search for a failing start. Unset, there is one only where
            the count met no failure.
        simulate: Whether a stock task's compiled dynamics may screen the episodes.
        view: Features to explain failures in, in place of the observation's.
    """

    episodes: int | None = Field(None, ge=1, le=1_000_000_000)
    fail: ConditionTexts = ()
    max_env_steps: int | None = Field(None, ge=1)
    rescues: int = Field(10, ge=0, le=MOST_RESCUES)
    tries: int | None = Field(None, ge=1, le=1_000_000)
    search: int | None = Field(None, ge=0, le=10_000)
    simulate: bool = True
    view: str | Callable[..., Any] | None = None
