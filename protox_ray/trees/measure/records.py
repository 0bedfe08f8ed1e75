"""A tree's sections of `result.json`. docs/reference.md says what each figure means."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from protox_ray.formats import Record, Returns
from protox_ray.requirements.failure import Origin
from protox_ray.rollouts.verdict import JudgedReturns


class Repeats(Record):
    """Of the test `episodes`, how many are `distinct`, and how many of those were `trained_on`."""

    episodes: int
    distinct: int
    trained_on: int


class AgentFigures(Returns):
    terminated_share: float | None = None
    parameters: int | None = None
    samples: bool = False
    remembers: bool = False
    repeats: Repeats | None = None


class ActionFidelity(Record):
    """A part of a continuous action is always taken, and has no shares."""

    action: str
    share: float | None
    model_share: float | None
    fidelity: float | None


class Dependence(Record):
    feature: str
    agent: float
    tree: float
    reads: bool


class Reads(Record):
    """How what a tree sees, and tells apart, differs from what its agent does."""

    view: str | None = None
    history: int = 0
    same_actions: list[list[str]] = []


class Start(Record):
    seed: int
    tree_return: float = Field(alias="return")
    agent_return: float


class Tail(Record):
    """An earlier result has no `fail`: its failures were the returns under `failure_mark`."""

    fail: str | None = None
    fail_from: Origin = "outliers"
    episodes: int
    failures: int
    failure_rate_upper95: float
    agent_failures: int
    own_failures: int
    own_loss: float
    worst: list[Start]
    worst_own: list[Start]


class Stress(Record):
    starts: int
    failures: int
    failure_rate_upper95: float
    own_loss: float
    confirmed: Tail


class TreeFigures(Record):
    """What is known of a tree without playing it."""

    depth: int
    leaves: int
    parameters: int
    rules: list[str]
    fidelity: float
    fidelity_ci95: float | None
    constant_fidelity: float
    leaf_kind: Literal["constant", "linear"] = "constant"
    leaf_lines: list[int] = []
    fidelity_steps: int = 0
    fidelity_episodes: int | None = None
    by_action: list[ActionFidelity] = []
    reads: Reads = Reads()
    dependence: list[Dependence] | None = None


class PlayedTree(TreeFigures, JudgedReturns):
    fidelity_own: float
    fidelity_own_ci95: float | None = None
    terminated_share: float | None = None
    saves_a_premium: bool = False
    stress_loss: float = 0.0
    tail: Tail | None = None
    stress: Stress | None = None

    def loss_to(self, agent: Returns) -> float:
        """Rare failures included."""
        return super().loss_to(agent) + self.stress_loss


class UnplayedTree(TreeFigures):
    """Its figures of play are stored, as nulls."""

    verdict: None


class Size(Record):
    """A depth or a size that was tried, by its fidelity on demonstrations or else its return."""

    depth: int
    leaves: int | None = None
    parameters: int | None = None
    select_fidelity: float | None = None
    select_return: float | None = None
    select_return_ci95: float | None = None
    matches_agent: bool = False


class RefinementPoint(Record):
    steps: int
    select_return: float
    fidelity: float


class SizeSearchFigures(Record):
    by_depth: list[Size]
    by_size: list[Size] | None = None


class PlayedSearch(SizeSearchFigures):
    """Its returns are on selection episodes."""

    epsilon: float
    random_return: float
    agent_select_return: float
    env_steps: int
    stopped: str | None
    failure_mark: float | None = None
    select_lead: float | None = None
    select_lead_ci95: float | None = None
    agent_race_return: float | None = None
    refinement: list[RefinementPoint] = []


class TreeResult(Record):
    """Of a tree that was fitted to demonstrations, unless it is a `DistilledResult`."""

    tree: PlayedTree | UnplayedTree
    refined: PlayedTree | UnplayedTree | None = None
    search: SizeSearchFigures


class DistilledResult(TreeResult):
    agent: AgentFigures
    search: PlayedSearch


def tree_result(result: Mapping[str, Any]) -> TreeResult:
    """The tree's sections of a whole `result.json`."""
    kind = DistilledResult if "agent" in result else TreeResult
    return kind.model_validate({key: result[key] for key in kind.model_fields if key in result})
