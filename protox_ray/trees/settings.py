"""The settings of a tree search. But for the learner, its defaults are the paper's."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from protox_ray.requirements import ReadingErrors, RuleTexts
from protox_ray.settings import Settings
from protox_ray.trees.model.tree import MAX_DEPTH, Tree


class TreeSettings(Settings):
    """How a tree is distilled.

    Attributes:
        depth: Unset, the least depth that matches the agent is found.
        max_depth: Where that search gives up.
        leaves: Whether a leaf holds an action, or a linear controller. With those, `depth` is a
            limit, and the search is for the fewest parameters. `auto` is linear for continuous
            actions where constant leaves fall short.
        max_parameters: The most numbers in a tree that aren't zero.
        max_leaves: The most leaves in a tree.
        min_fidelity: What refinement keeps of the tree's fidelity.
        weigh_mistakes: Whether the sparse learner weighs a wrong choice by what it costs.
        max_terms: The most features that a split may read. Unset, 3 unless more earn their place.
        ignore: The names of features that no rule may read.
        view: What the tree reads in place of the agent's observation.
        history: How many earlier steps it also reads.
        object_lists: Whether a 2-D array is read as a list of objects. Unset, the data decides.
        same_actions: Groups of actions that have the same effect, and count as one.
        require: Rules that the tree is proved to keep. `depth` is that of the tree that is learnt,
            under whose leaves their guards go.
        error: How far off the tree may read each of these features, and still keep the rules.
        samples: Labelled states in all. Iterative Exploration starts with fewer, and adds
            `round_samples` in each of its `rounds`.
        candidates: Trees fitted to each set of samples, of which the best is kept.
        attempts: Independent searches at a depth, until one matches. Unset, it depends on the
            simulator.
        select_episodes: Episodes on which candidates are compared.
        test_episodes: Episodes behind the reported figures, and behind the choice of depth.
            Unset, 200, or thousands where episodes are short.
        stress_starts: On a compiled task, how many further starts are tried for rare failures.
        epsilon: How far under the agent's return still matches it. Unset, 2% of the agent's lead
            over a random policy.
        refine_steps: Steps that refinement may take. Unset, it depends on the simulator.
        pictures: Whether the report's replay has pictures, where the environment renders.
        max_env_steps: A limit on the steps taken in the real environment, tests included.
    """

    depth: int | None = Field(None, ge=0, le=MAX_DEPTH)
    max_depth: int = Field(10, ge=1, le=MAX_DEPTH)
    sampler: Literal["iterative", "episodes", "box", "viper"] = "iterative"
    learner: str = "sparse"
    leaves: Literal["auto", "constant", "linear"] = "auto"
    max_parameters: int | None = Field(None, ge=1)
    max_leaves: int | None = Field(None, ge=2)
    refine: bool = False
    min_fidelity: float | None = Field(None, ge=0, le=1)
    max_terms: int | None = Field(None, ge=1)
    weigh_mistakes: bool = True
    ignore: tuple[str, ...] = ()
    view: str | Callable[..., Any] | None = None
    history: int = Field(0, ge=0, le=32)
    object_lists: bool | None = None
    same_actions: tuple[tuple[int | str, ...], ...] = ()
    require: RuleTexts = ()
    error: ReadingErrors = {}
    samples: int = Field(30_000, ge=10, le=10_000_000)
    rounds: int = Field(10, ge=0, le=1000)
    round_samples: int = Field(1000, ge=1, le=1_000_000)
    candidates: int = Field(10, ge=1, le=1000)
    attempts: int | None = Field(None, ge=1, le=1000)
    select_episodes: int = Field(100, ge=2, le=100_000)
    test_episodes: int | None = Field(None, ge=2, le=100_000)
    stress_starts: int = Field(100_000, ge=0, le=10_000_000)
    epsilon: float | None = Field(None, ge=0)
    refine_steps: int | None = Field(None, ge=1)
    pictures: bool = True
    max_env_steps: int | None = Field(None, ge=1)

    @field_validator("ignore", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @property
    def given(self) -> set[str]:
        """The names of the settings that have been set."""
        return {name for name in self.model_fields_set if getattr(self, name) is not None}

    def with_defaults(self, defaults: Mapping[str, int]) -> Self:
        """With these in place of the usual defaults. What has been set stays."""
        return self.replace(**{name: n for name, n in defaults.items() if name not in self.given})

    def has_room_for(self, parameters: int) -> bool:
        return self.max_parameters is None or parameters <= self.max_parameters

    def allows(self, tree: Tree) -> bool:
        """Whether a tree keeps to `max_parameters` and `max_leaves`."""
        return self.has_room_for(tree.parameters) and len(tree.leaves) <= self.most_leaves

    @property
    def most_leaves(self) -> int:
        return self.max_leaves or 2**MAX_DEPTH

    @property
    def depths(self) -> range:
        """The depths to try, in order."""
        if self.depth is None:
            return range(1, self.max_depth + 1)
        return range(self.depth, self.depth + 1)
