"""The rules that a tree keeps, as `result.json` has them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from protox_ray.formats import Record

if TYPE_CHECKING:
    from protox_ray.trees.enforce.shield import Enforced


class Cost(Record):
    """What the agent gives up by keeping a rule, in its test episodes.

    Attributes:
        agent_violations: The episodes in which it breaks the rule when left to itself.
        loss: Its mean return, less that when it takes its best allowed action.
    """

    episodes: int
    agent_violations: int
    agent_return: float
    loss: float
    loss_ci95: float | None


class Costs(NamedTuple):
    each: list[Cost]
    together: Cost


class Requirement(Record):
    """One rule. A tree from demonstrations has no `cost`.

    Attributes:
        proof: What the proof covers.
        leaves: For `tree` and `refined`, the numbers of the leaves that were added to keep it.
    """

    rule: str
    status: Literal["proved"]
    proof: str
    leaves: dict[str, list[int]]
    cost: Cost | None = None


def requirement_figures(trees: Mapping[str, "Enforced"], costs: Costs | None) -> dict[str, Any]:
    if not trees:
        return {}
    first = trees["tree"]
    requirements = [
        Requirement(
            rule=rule.text,
            status="proved",
            proof=first.proofs[index].sentence,
            leaves={name: enforced.leaves[index] for name, enforced in trees.items()},
            cost=costs and costs.each[index],
        ).stored()
        for index, rule in enumerate(first.rules)
    ]
    return {"requirements": requirements, "requirements_cost": costs and costs.together.stored()}
