"""Running a distillation on a backend: the agent plays, then trees are searched for and tested."""

from dataclasses import dataclass, field
from typing import Literal

from protox_ray.agents.policy import Agent
from protox_ray.commands.evaluate import warn_if_weak
from protox_ray.distributed.backend import Backend
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.rollouts.arena import Arena, OutOfStepsError, StepBudget
from protox_ray.rollouts.episodes import Episode
from protox_ray.seeds import Split, episode_seeds
from protox_ray.trees.distil import Distillation, Findings
from protox_ray.trees.effort import COMPILED, REAL, search_episodes, within_budget
from protox_ray.trees.reference import Pilot, Reference
from protox_ray.trees.samplers import check_sampler
from protox_ray.trees.search import Search
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.simulator import Simulator, has_simulator
from protox_ray.trees.tree import Tree
from protox_ray.workers import one_thread


@dataclass
class Distilled:
    """What came of a distillation.

    Attributes:
        tests: The test episodes of `tree` and `refined`. An interrupted run has none.
        budget: Counts the steps taken in the real environment.
    """

    settings: TreeSettings
    reference: Reference
    budget: StepBudget
    findings: Findings = field(default_factory=Findings)
    tests: dict[str, list[Episode]] = field(default_factory=dict)
    stopped: Literal["interrupted", "out of steps"] | None = None

    @property
    def trees(self) -> dict[str, Tree]:
        found = {"tree": self.findings.tree, "refined": self.findings.refined}
        return {name: tree for name, tree in found.items() if tree is not None}


def affordable(agent: Agent, settings: TreeSettings) -> TreeSettings:
    """The settings that will be used, or a refusal if no tree can be made with them."""
    interface = agent.interface
    if interface.features is None:
        raise ProtoxError(
            f"The agent sees pictures of {interface.spec.id}, and a tree needs numbers. "
            "Explain it with `protox record` and `protox prototypes`."
        )
    check_sampler(settings.sampler, agent)
    scaled = within_budget(settings, interface.horizon)
    if has_simulator(interface):  # candidates then cost no real steps
        return scaled.replace(
            candidates=settings.candidates, select_episodes=settings.select_episodes
        )
    return scaled


def distil(agent: Agent, settings: TreeSettings, seed: int, backend: Backend) -> Distilled:
    """Stopped by Ctrl-C or by the budget, this still gives the best tree so far, if it has one."""
    settings = affordable(agent, settings)
    for_tests = (1 + settings.refine) * settings.test_episodes * agent.interface.horizon
    budget = StepBudget(settings.max_env_steps and settings.max_env_steps - for_tests)
    try:
        # The agent has workers of its own, so that those which play trees never load its network.
        with one_thread(), backend.pool() as workers:
            arena = Arena(agent.interface, workers, budget)
            pilot = Pilot.play(agent.policy, arena, seed)
            _announce_cost(agent, settings, pilot, backend.cpus())
            with bar("Playing the agent", 2 * settings.test_episodes) as advance:
                reference = Reference.play(agent.policy, arena, pilot, settings, seed, advance)
        warn_if_weak(agent, reference.final_returns)
        distilled = Distilled(settings, reference, budget)
        with one_thread(), backend.pool() as workers:
            _search_and_test(distilled, agent, arena.on(workers), seed)
    except OutOfStepsError:
        raise ProtoxError(
            f"--max-env-steps {settings.max_env_steps} ran out before any tree was found. "
            "Allow more."
        ) from None
    return distilled


def _search_and_test(distilled: Distilled, agent: Agent, arena: Arena, seed: int) -> None:
    settings, compiled = distilled.settings, has_simulator(agent.interface)
    judge = Simulator(agent.interface, arena.map) if compiled else arena
    effort = COMPILED if compiled else REAL
    search = Search(agent, judge, arena.map, settings, seed, effort.heats)
    distillation = Distillation(search, distilled.reference, effort, distilled.findings)
    try:
        try:
            _search(distillation, settings)
        except OutOfStepsError:
            if distilled.findings.latest is None:
                raise
            distillation.salvage()
            distilled.stopped = "out of steps"
            log.warning("--max-env-steps ran out, so the best tree so far is kept.")
        distilled.budget.limit = settings.max_env_steps
        seeds, trees = episode_seeds(seed, Split.TEST, settings.test_episodes), distilled.trees
        with bar("Testing", len(seeds) * len(trees)) as advance:
            played = arena.play(list(trees.values()), seeds, keep_states=True, advance=advance)
        distilled.tests = dict(zip(trees, played, strict=True))
    except KeyboardInterrupt:
        if distilled.findings.latest is None:
            raise
        distillation.salvage()
        distilled.stopped = "interrupted"


def _search(distillation: Distillation, settings: TreeSettings) -> None:
    for depth in settings.depths:
        with bar(f"Searching at depth {depth}", distillation.rounds_per_depth) as advance:
            if distillation.imitate(depth, advance):
                break
    else:
        if settings.depth is None:
            log.warning(
                "No depth up to %d matches the agent, so the best, %d, is kept.",
                settings.max_depth,
                distillation.chosen_depth(),
            )
    distillation.polish()
    if settings.refine:
        with bar("Refining", distillation.refine_steps) as advance:
            distillation.refine(advance)


def _announce_cost(agent: Agent, settings: TreeSettings, pilot: Pilot, cpus: int) -> None:
    if has_simulator(agent.interface):
        return
    episodes = REAL.attempts * (search_episodes(settings) + settings.test_episodes)
    steps = min(episodes * pilot.episode_steps, settings.max_env_steps or float("inf"))
    log.info(
        "Estimate: up to %s steps, about %.0f s on %d worker(s), for each depth tried. "
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{steps:,.0f}",
        steps / pilot.episode_steps * pilot.episode_seconds / cpus,
        cpus,
    )
