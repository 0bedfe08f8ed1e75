"""What an action rests on, in sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.report.common.wording import NAME_LENGTH, count, shortened

NAMED_PARTS = 4
# A share under this is written as 0%.
SLIGHT = 0.005


def reasons(why: Mapping[str, Any]) -> Iterator[str]:
    """For one state, from what `explain` gave."""
    for whose, key in (("The model's", ""), ("The agent's", "agent_")):
        if f"{key}looks_at" not in why:
            continue
        place = _place(why[f"{key}looks_at"], why[f"{key}importance"])
        shares = why.get(f"{key}camera_importance", {}) | why.get(f"{key}feature_importance", {})
        if len(shares) > 1:
            yield f"{whose} action rests on {_listed(shares)}."
            yield f"In what it sees, it rests {place}."
        else:
            yield f"{whose} action rests {place}."


def overall_reasons(model: PrototypeFigures) -> Iterator[str]:
    """For the test states, where an observation has several parts."""
    for whose, shares in (("agent's", model.agent_shares), ("model's", model.shares)):
        if shares:
            yield f"The {whose} actions rest on {_listed(shares)}."


def _place(peak: Mapping[str, Any] | None, importance: Any) -> str:
    if peak is None:
        return "on no single patch of pixels"
    camera = peak.get("camera")
    height, width = np.shape(importance[camera] if camera else importance)
    of = f" from {shortened(camera, NAME_LENGTH)}" if camera else ""
    return (
        f"most on the pixels near x = {peak['x']}, y = {peak['y']} of the "
        f"{width}×{height} picture{of}"
    )


def _listed(shares: Mapping[str, float]) -> str:
    """`camera (70%) and speed (30%), and not on radio`. Many slight shares may add up."""
    ranked = sorted(shares, key=lambda name: -shares[name])
    shown = {name: shortened(name, NAME_LENGTH) for name in ranked}
    left = np.cumsum([shares[name] for name in reversed(ranked)])[::-1]
    used = [f"{shown[name]} ({shares[name]:.0%})" for name in ranked[: (left > SLIGHT).sum()]]
    if not used:
        return "no single part of the observation"
    rest = [shown[name] for name in ranked[len(used) :]]
    how = "hardly" if left[len(used) :].any() else "not"
    return _joined(used, "and") + (f", and {how} on {_joined(rest, 'or')}" if rest else "")


def _joined(names: list[str], word: str) -> str:
    if len(names) > NAMED_PARTS + 1:
        names = [*names[:NAMED_PARTS], count(len(names) - NAMED_PARTS, "other")]
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), names[-1])))
