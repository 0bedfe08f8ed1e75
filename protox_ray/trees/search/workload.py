"""How much playing a search can afford."""

from dataclasses import dataclass

from protox_ray.trees.search.race import ELIMINATIONS, Eliminations


@dataclass(frozen=True)
class Workload:
    """The work that goes beyond the paper's protocol.

    Attributes:
        eliminations: How soon a round's candidates are narrowed down.
        attempts: Independent searches at one depth. A search can get stuck exploring where an
            early, bad tree goes.
        finalists: How many of a search's round winners play again, on fresh episodes.
        final_episodes: How many those are, as a multiple of the test episodes.
        measures_costs: Whether an agent without scores replays episodes to price its mistakes.
            Those are real steps, beside which a compiled search takes no time.
        mendings: Further searches for a tree that fails from a few starts.
        starts: How many runs of CMA-ES compete in the first half of refinement.
        population: Candidates in a generation of CMA-ES.
        generation_episodes: The episodes that each of them plays.
    """

    eliminations: Eliminations
    attempts: int
    finalists: int
    final_episodes: int
    measures_costs: bool
    mendings: int
    refine_steps: int
    starts: int
    population: int
    generation_episodes: int


COMPILED = Workload(
    eliminations=ELIMINATIONS,
    attempts=4,
    finalists=4,
    final_episodes=3,
    measures_costs=False,
    mendings=8,
    refine_steps=240_000_000,
    starts=6,
    population=32,
    generation_episodes=16,
)
REAL = Workload(
    eliminations=((0.04, 0.4), (0.12, 0.2), (0.3, 0.1), (0.6, 0.1), (1.0, 0.0)),
    attempts=2,
    finalists=1,
    final_episodes=1,
    measures_costs=True,
    mendings=2,
    refine_steps=3_000_000,
    starts=1,
    population=14,
    generation_episodes=8,
)
