"""The `prototypes` section of `result.json`. docs/reference.md says what each figure means."""

from protox_ray.formats import Record, Returns
from protox_ray.rollouts.verdict import JudgedReturns, Verdict


class GroupFidelity(Record):
    action: str
    share: float
    fidelity: float | None
    fidelity_ci95: float | None


class Quarter(Record):
    """A quarter of the test states, by their `distance` from the nearest training state."""

    distance: float
    fidelity: float
    fidelity_ci95: float | None
    neighbour_fidelity: float | None = None
    neighbour_fidelity_ci95: float | None = None


class Maps(Record):
    """For each kind of map, the share of `states` in which blanking changes the agent's action.

    Attributes:
        blanked: The shares of the pixels that were blanked in turn. Each figure is their mean.
    """

    states: int
    blanked: tuple[float, ...] = (0.05,)
    model: float
    model_ci95: float | None
    agent: float
    agent_ci95: float | None
    busiest: float
    busiest_ci95: float | None
    random: float
    random_ci95: float | None


class PlayedModel(JudgedReturns):
    """The figures of a model that played beside its agent.

    Attributes:
        repeated: If every test episode went the same way, how many there were. They count as one.
    """

    random_return: float
    epsilon: float
    repeated: int | None = None


class PrototypeFigures(Record):
    """A fidelity at flip points or in novel states is None where the test has no such state."""

    count: int
    discrete: bool = True
    fidelity: float
    fidelity_ci95: float | None
    fidelity_flip: float | None
    fidelity_flip_ci95: float | None
    fidelity_novel: float | None
    fidelity_novel_ci95: float | None
    novel_share: float
    lookup_fidelity: float
    lookup_fidelity_ci95: float | None
    neighbour_fidelity: float
    neighbour_fidelity_ci95: float | None
    neighbour_fidelity_flip: float | None
    neighbour_fidelity_flip_ci95: float | None
    neighbour_fidelity_novel: float | None
    neighbour_fidelity_novel_ci95: float | None
    constant_fidelity: float
    constant_fidelity_ci95: float | None
    resemblance: float
    medoid_resemblance: float
    isometry_error: float
    test_episodes: int
    test_steps: int
    flip_points: int
    by_action: list[GroupFidelity]
    by_distance: list[Quarter]
    maps: Maps | None = None
    maps_unchecked: str = "it wasn't given"
    shares: dict[str, float] | None = None
    agent_shares: dict[str, float] | None = None
    return_mean: float | None = None
    return_ci95: float | None = None
    episodes: int | None = None
    verdict: Verdict | None = None

    @property
    def returns(self) -> Returns | None:
        """None, unless it was given an environment to play in."""
        kind = PlayedModel if self.verdict else Returns
        return None if self.return_mean is None else kind.model_validate(self.measured())
