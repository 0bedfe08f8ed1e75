"""What a search does where the user gave no setting."""

from dataclasses import replace

from protox_ray.agents.policy import Agent
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.trees.learn.learner import Effort, Learner
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.measure.tail import most_confirmed
from protox_ray.trees.search.dagger import LONG_EPISODE, MOST_SAMPLES
from protox_ray.trees.search.race import HALVING, LEAST_EPISODES, episodes_in_race
from protox_ray.trees.search.samplers import SAMPLERS, check_sampler
from protox_ray.trees.search.spending import finalists
from protox_ray.trees.search.workload import REAL
from protox_ray.trees.settings import TreeSettings

# Test episodes are played for this many steps, within these counts: a rare failure needs many.
TEST_STEPS, TEST_EPISODES = 50_000, (200, 10_000)
# Continuous control whose episodes are long, as a walker's are, gets less of everything.
LONG_EPISODE_LIMITS = {"test_episodes": 50, "attempts": 1}
LONG_EPISODE_REFINE_STEPS = 1_500_000
# With discrete actions, longer episodes than this are fewer in proportion, down to this many.
LONG_GAME, LEAST_GAMES = 1000, 12
# A limit on steps has to last for this many episodes.
LEAST_BUDGET_EPISODES = 16
# It is tight unless it lasts for this many attempts of the usual kind.
AMPLE_ATTEMPTS = 6
# The search has this share of it, for at least so many attempts. Those whose rounds have no races
# explore for this share of their steps.
SEARCH_SHARE, LEAST_SEARCHES, EXPLORING_SHARE = 0.6, 3, 0.75
# Where each depth can't have this many episodes, only one is tried, and its tree is pruned.
ATTEMPT_EPISODES, ONLY_DEPTH = 300, 4
# Only one of a round's trees plays, so few are worth fitting.
FRUGAL_CANDIDATES = 4


def planned(agent: Agent, asked: TreeSettings, episode_steps: float = 1.0) -> Learner:
    """The learner, with the settings that suit episodes of this length; or a refusal.

    A setting that the user gave is never changed.
    """
    interface, compiled = agent.interface, agent.interface.has_dynamics
    check_sampler(asked.sampler, agent)
    if not asked.refine and (idle := asked.given & {"min_fidelity", "refine_steps"}):
        raise ProtoxError(f"{min(idle)} is a limit on refinement. Add --refine, or leave it out.")
    if interface.features is None:
        raise ProtoxError(
            f"The agent sees pictures of {interface.spec.id}, and a tree needs numbers. "
            "Explain it with `protox record` and `protox prototypes`."
        )
    learner = learner_for(interface.features, interface.actions, asked)
    if learner.fallback:
        first = planned(agent, learner.settings, episode_steps)
        # Both are then chosen on the same episodes, which follow those of their races.
        shared = {"select_episodes": first.settings.select_episodes}
        fallback = planned(agent, learner.fallback.settings.with_defaults(shared), episode_steps)
        return replace(first, fallback=fallback)
    least, most = TEST_EPISODES  # a compiled task has its stress test
    tests = least if compiled else min(max(round(TEST_STEPS / episode_steps), least), most)
    plan = {"test_episodes": tests}
    if SAMPLERS[asked.sampler].explores:
        plan |= learner.exploring_defaults
    elif "round_samples" not in asked.given:
        plan |= {"rounds": 0}
    if not (compiled or interface.actions.discrete) and episode_steps >= LONG_EPISODE:
        plan |= _for_long_episodes(learner)
    elif not compiled and episode_steps > LONG_GAME:
        counts = {"test_episodes": tests, "select_episodes": asked.select_episodes}
        share = LONG_GAME / episode_steps
        plan |= {name: max(LEAST_GAMES, int(share * count)) for name, count in counts.items()}
    learner = replace(learner, effort=_effort(learner, interface, episode_steps))
    if asked.max_env_steps is not None:
        plan = _within_steps(asked.max_env_steps, plan, learner, interface, episode_steps)
        _check_steps(asked.max_env_steps, asked.with_defaults(plan), interface, episode_steps)
    made = learner_for(interface.features, interface.actions, asked.with_defaults(plan))
    return replace(made, effort=learner.effort)


def _for_long_episodes(learner: Learner) -> dict[str, int]:
    refining = {"refine_steps": LONG_EPISODE_REFINE_STEPS} if learner.settings.refine else {}
    # A size that was given is the only one that is tried, which leaves time for a second shape.
    shapes = {"attempts": 2} if learner.incremental and not learner.seeks_smallest else {}
    return LONG_EPISODE_LIMITS | dict(learner.long_episode_limits) | refining | shapes


def steps_for_tests(interface: Interface, settings: TreeSettings) -> int:
    """The most real steps that testing the trees can take."""
    confirmed = 2 * most_confirmed(settings) * interface.has_dynamics
    return (1 + settings.refine) * ((settings.test_episodes or 0) + confirmed) * interface.horizon


def _effort(learner: Learner, interface: Interface, length: float) -> Effort:
    """A search whose course the user has set keeps to it, and so does one whose play is free."""
    settings = learner.settings
    if interface.has_dynamics or not SAMPLERS[settings.sampler].explores:
        return "fixed"
    if settings.given & {"rounds", "round_samples", "attempts"}:
        return "fixed"
    ample = AMPLE_ATTEMPTS * raced_episodes(learner, settings) * length
    if settings.max_env_steps is not None and settings.max_env_steps < ample:
        return "frugal"
    return "fixed" if "candidates" in settings.given else "adaptive"


def _within_steps(
    limit: int, plan: dict[str, int], learner: Learner, interface: Interface, length: float
) -> dict[str, int]:
    """Lower defaults, so that samples and tests take about a third of the steps."""
    asked, plan = learner.settings, dict(plan)

    def at_most(name: str, most: float) -> None:
        plan[name] = min(plan.get(name) or getattr(asked, name), int(most))

    def raced(**changes: int) -> float:
        return raced_episodes(learner, asked.with_defaults(plan | changes)) * length

    at_most("samples", max(10, limit // 10))
    at_most("test_episodes", max(2, limit // interface.horizon // 12))
    if interface.has_dynamics:  # candidates then cost no real steps
        return plan
    steps, sizes = SEARCH_SHARE * limit, len(learner.sizes)
    if learner.incremental:  # it always tries several sizes, and seldom all
        sizes = LEAST_SEARCHES
    elif steps < sizes * ATTEMPT_EPISODES * length:
        depth = learner.sizes[-1] if asked.max_leaves else min(asked.max_depth, ONLY_DEPTH)
        plan, sizes = plan | {"depth": depth, "attempts": 1}, 1
    # What one attempt may take. Under a tight limit, the rest goes to the best size or to refining.
    steps /= (
        max(sizes, LEAST_SEARCHES) if learner.effort == "frugal" else min(sizes, LEAST_SEARCHES)
    )
    if not learner.races:
        rounds = asked.with_defaults(plan).rounds + 1
        plan |= {"round_samples": MOST_SAMPLES // rounds} if learner.keeps_samples else {}
        at_most("round_samples", max(1, EXPLORING_SHARE * steps / rounds))
        steps *= 1 - EXPLORING_SHARE
    usual = asked.with_defaults(plan)
    at_most("select_episodes", max(LEAST_EPISODES, steps / raced() * usual.select_episodes))
    if learner.effort == "frugal":
        plan["attempts"] = 1
    if learner.keeps_samples:
        at_most("candidates", FRUGAL_CANDIDATES)
    else:
        affordable = (n for n in range(usual.candidates, 1, -1) if raced(candidates=n) <= steps)
        plan["candidates"] = next(affordable, 1)
    return plan


def _check_steps(limit: int, plan: TreeSettings, interface: Interface, length: float) -> None:
    if limit < (least := LEAST_BUDGET_EPISODES * interface.horizon):
        raise ProtoxError(
            f"--max-env-steps {limit} is too few: an episode can take {interface.horizon:,} "
            f"steps, so allow at least {least:,}, or shorten episodes with "
            "--env-arg max_episode_steps=N."
        )
    fixed = plan.samples + (plan.test_episodes or 0) * length + steps_for_tests(interface, plan)
    if fixed >= limit:
        raise ProtoxError(
            f"--max-env-steps {limit} doesn't last for samples={plan.samples} and test_episodes="
            f"{plan.test_episodes}, which can take {fixed:,.0f} steps. Allow more, or leave those "
            "two unset."
        )


def raced_episodes(learner: Learner, settings: TreeSettings, copies: int = 1) -> float:
    """The most episodes that the races of one attempt play in a real environment."""
    if not learner.races:
        field = finalists(replace(learner, settings=settings))
        return episodes_in_race(field, settings.select_episodes, HALVING, copies)
    one = episodes_in_race(settings.candidates, settings.select_episodes, REAL.eliminations, copies)
    return one * (settings.rounds + 1)


def announce_defaults(learner: Learner, asked: TreeSettings, length: float) -> None:
    less = [name for name in _for_long_episodes(learner) if name not in asked.given]
    if less and length >= LONG_EPISODE and not learner.actions.discrete:
        said = ", ".join(f"{name}={getattr(learner.settings, name)}" for name in less)
        log.info("Episodes are long, so this run takes %s. --set gives others.", said)
