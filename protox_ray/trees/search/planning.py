"""What a search does where the user gave no setting, and what it will cost."""

from collections.abc import Sequence
from dataclasses import replace

from protox_ray.agents.policy import Agent
from protox_ray.envs.compiled.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Episode
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.measure.tail import most_confirmed
from protox_ray.trees.search.dagger import explored_episodes
from protox_ray.trees.search.race import HALVING, LEAST_EPISODES, episodes_until
from protox_ray.trees.search.samplers import SAMPLERS, check_sampler
from protox_ray.trees.search.workload import REAL
from protox_ray.trees.settings import TreeSettings

# Test episodes are played for this many steps, within these counts: a rare failure needs many.
TEST_STEPS, TEST_EPISODES = 50_000, (200, 10_000)
# Continuous control whose episodes last this long, as a walker's do, gets less of everything.
LONG_EPISODE, LONG_EPISODE_LIMITS = 500, {"test_episodes": 50, "attempts": 1}
LONG_EPISODE_REFINE_STEPS = 1_500_000
# A limit on steps has to last for this many episodes.
LEAST_BUDGET_EPISODES = 16
# Where it wouldn't last for this many attempts, there is one at this depth, and then pruning.
LEAST_SEARCHES, ONLY_DEPTH = 3, 4
# A race drops the trees that are hopeless, and those often end their episodes early.
USUALLY_PLAYED = 0.7


def planned(agent: Agent, asked: TreeSettings, episode_steps: float = 1.0) -> Learner:
    """The learner, with the settings that suit episodes of this length; or a refusal.

    A setting that the user gave is never changed.
    """
    interface, compiled = agent.interface, has_dynamics(agent.interface)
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
    if asked.max_env_steps is not None:
        plan = _within_steps(asked.max_env_steps, plan, learner, interface)
        _check_steps(asked.max_env_steps, asked.with_defaults(plan), interface, episode_steps)
    return learner_for(interface.features, interface.actions, asked.with_defaults(plan))


def _for_long_episodes(learner: Learner) -> dict[str, int]:
    refining = {"refine_steps": LONG_EPISODE_REFINE_STEPS} if learner.settings.refine else {}
    return LONG_EPISODE_LIMITS | dict(learner.long_episode_limits) | refining


def steps_for_tests(interface: Interface, settings: TreeSettings) -> int:
    """The most real steps that testing the trees can take."""
    confirmed = 2 * most_confirmed(settings) * has_dynamics(interface)
    return (1 + settings.refine) * ((settings.test_episodes or 0) + confirmed) * interface.horizon


def _within_steps(
    limit: int, plan: dict[str, int], learner: Learner, interface: Interface
) -> dict[str, int]:
    """Lower defaults, so that samples and tests take about half of the steps, and a search half."""
    asked, plan, episodes = learner.settings, dict(plan), limit // interface.horizon

    def at_most(name: str, most: int) -> None:
        plan[name] = min(plan.get(name) or getattr(asked, name), most)

    def raced(**changes: int) -> float:
        return raced_episodes(learner, asked.with_defaults(plan | changes))

    at_most("samples", max(10, limit // 10))
    at_most("test_episodes", max(2, episodes // 12))
    if has_dynamics(interface):  # candidates then cost no real steps
        return plan
    if learner.incremental:  # it always tries several sizes, and its rounds take steps of their own
        episodes //= LEAST_SEARCHES
        rounds = asked.with_defaults(plan).rounds + 1
        at_most("round_samples", max(1, episodes * interface.horizon // (2 * rounds)))
    elif episodes < LEAST_SEARCHES * raced(select_episodes=LEAST_EPISODES):
        plan |= {"depth": min(asked.max_depth, ONLY_DEPTH), "attempts": 1}
    usual = asked.with_defaults(plan)
    share = episodes / 2 / raced()
    at_most("select_episodes", max(LEAST_EPISODES, int(share * usual.select_episodes)))
    affordable = (n for n in range(usual.candidates, 1, -1) if raced(candidates=n) <= episodes / 2)
    return plan | {"candidates": next(affordable, 1)}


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


def raced_episodes(learner: Learner, settings: TreeSettings) -> float:
    """The most episodes that the races of one attempt play in a real environment."""
    field, played, episodes = settings.candidates, 0, 0
    for share, survivors in HALVING if learner.incremental else REAL.eliminations:
        upto = episodes_until(share, settings.select_episodes)
        episodes += field * (upto - played)
        field, played = max(1, round(survivors * settings.candidates)), upto
    return episodes * (1 if learner.incremental else settings.rounds + 1)


def announce_cost(learner: Learner, played: Sequence[Episode], asked: TreeSettings) -> None:
    """Estimate a run in a real environment, taking trees' episodes to last as the agent's did."""
    settings, steps = learner.settings, sum(episode.steps for episode in played)
    length, tests = steps / len(played), settings.test_episodes or 0
    less = [name for name in _for_long_episodes(learner) if name not in asked.given]
    if less and length >= LONG_EPISODE and not learner.actions.discrete:
        said = ", ".join(f"{name}={getattr(settings, name)}" for name in less)
        log.info("Episodes are long, so this run takes %s. --set gives others.", said)
    # The agent plays two sets of episodes, and a tree one, or three where it is simplified too.
    sets = 2 + (1 + settings.refine) * (1 if learner.simplifies else 3)
    fixed = settings.samples + sets * tests * length
    fixed += settings.refine * (settings.refine_steps or REAL.refine_steps)
    learners = filter(None, (learner, learner.fallback))
    by_size = [steps for each in learners for steps in _steps_by_size(each, length)]
    most = _rough(fixed + sum(by_size))
    if settings.max_env_steps is not None and settings.max_env_steps < most:
        most, by_size = settings.max_env_steps, []
    parts = "That is {:,}, and {:,} for each size until one matches. " * (len(by_size) > 1)
    log.info(
        "Estimate: up to %s steps in all, about %.0f s of one worker's playing. %s"
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{most:,}",
        most * sum(episode.seconds for episode in played) / steps,
        parts.format(_rough(fixed), _rough(max(by_size, default=0))),
    )


def _steps_by_size(learner: Learner, length: float) -> list[float]:
    settings, tests = learner.settings, learner.settings.test_episodes or 0
    exploring = length * explored_episodes(settings) * bool(settings.rounds)
    if learner.incremental:
        exploring = max(settings.round_samples * bool(settings.rounds), length)
    judging = USUALLY_PLAYED * length * (raced_episodes(learner, settings) + tests)
    return [
        learner.attempts(size, settings.attempts or REAL.attempts)
        * (learner.rounds(size) * exploring + judging)
        for size in learner.sizes
    ]


def _rough(steps: float) -> int:
    return int(float(f"{steps:.2g}"))
