"""The ProtoX paper's Figure 1 in numbers: similarity × weight = evidence."""

from typing import Any

import numpy as np

NEAREST = 3


def evidence_for(similarities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each action's evidence (…, actions), from similarities (…, prototypes)."""
    return similarities @ weights


def choices(similarities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The model's decisions: the position of the action with the most evidence, (…)."""
    return evidence_for(similarities, weights).argmax(axis=-1)


def contenders(evidence: np.ndarray, chosen: int | None = None) -> list[int]:
    """The chosen action, by default the one with the most evidence, and the runner-up."""
    ranked = np.argsort(-evidence, kind="stable").tolist()
    return sorted(ranked, key=lambda action: action != chosen)[:2]


def reasoning(
    similarities: np.ndarray, weights: np.ndarray, chosen: int | None = None
) -> dict[str, Any]:
    """The sums for the `chosen` action and for the runner-up, the nearest prototypes spelt out.

    Args:
        similarities: One state's, (prototypes,).
        weights: (prototypes, actions).
        chosen: What the model chose, where the similarities have been rounded since.

    Returns:
        Every list of two is for the chosen action and then the runner-up. `rest` is the evidence
        from the `others`, the prototypes that aren't listed.
    """
    evidence = evidence_for(similarities, weights)
    pair = contenders(evidence, chosen)
    nearest = np.argsort(-similarities, kind="stable")[:NEAREST]
    terms = similarities[nearest, None] * weights[nearest][:, pair]
    return {
        "actions": pair,
        "nearest": [
            {
                "index": int(index),
                "similarity": round(float(similarities[index]), 5),
                "weights": weights[index, pair].round(5).tolist(),
                "evidence": term.round(5).tolist(),
            }
            for index, term in zip(nearest, terms, strict=True)
        ],
        "others": len(similarities) - len(nearest),
        "rest": (evidence[pair] - terms.sum(axis=0)).round(5).tolist(),
        "total": evidence[pair].round(5).tolist(),
    }
