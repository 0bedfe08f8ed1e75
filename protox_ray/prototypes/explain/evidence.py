"""The ProtoX paper's Figure 1 in numbers: similarity × weight = evidence."""

from typing import Any

import numpy as np

SPELT_OUT = 3


def contenders(evidence: np.ndarray, chosen: int | None = None) -> list[int]:
    """The chosen action, by default the one with the most evidence, and the runner-up."""
    ranked = np.argsort(-evidence, kind="stable").tolist()
    return sorted(ranked, key=lambda action: action != chosen)[:2]


def reasoning(
    similarities: np.ndarray, weights: np.ndarray, pair: list[int] | None
) -> dict[str, Any]:
    """The sums behind one decision, with the prototypes that decide it spelt out.

    For a choice, those add most to its lead over the runner-up. For quantities, they add most to
    the action. The most similar prototype takes the last place, unless it would turn the vote.

    Args:
        similarities: One state's, (prototypes,).
        weights: (prototypes, actions).
        pair: The columns of the choice and its runner-up. None for quantities.

    Returns:
        The inner lists have a number for each of `actions`: the chosen one and the runner-up, or
        every part of a quantity. `rest` is the evidence of the `others`, which aren't spelt out.
    """
    evidence = similarities @ weights
    columns = pair or list(range(len(evidence)))
    terms = similarities[:, None] * weights[:, columns]
    pull = terms[:, 0] - terms[:, 1] if pair else np.linalg.norm(terms, axis=1)
    order = np.argsort(-pull, kind="stable").tolist()
    shown, nearest = order[:SPELT_OUT], int(similarities.argmax())
    if nearest not in shown and pull[[*shown[:-1], nearest]].sum() > 0:
        shown[-1] = nearest
    return {
        "actions": columns,
        "deciding": [
            {
                "index": index,
                "similarity": round(float(similarities[index]), 5),
                "weights": weights[index, columns].round(5).tolist(),
                "evidence": terms[index].round(5).tolist(),
            }
            for index in shown
        ],
        "others": [index for index in order if index not in shown],
        "rest": (evidence[columns] - terms[shown].sum(axis=0)).round(5).tolist(),
        "total": evidence[columns].round(5).tolist(),
    }


def reasoning_in(explanation: dict[str, Any]) -> dict[str, Any]:
    """`reasoning` for what a model's `explain` gave."""
    similarities, weights = (
        np.array([found[key] for found in explanation["prototypes"]])
        for key in ("similarity", "weights")
    )
    second = explanation["runner_up"]
    pair = second and second.get("contenders", contenders(similarities @ weights))
    return reasoning(similarities, weights, pair)
