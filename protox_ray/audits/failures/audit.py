"""A whole audit: count the failures, describe them, and look for their decisive steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from protox_ray.agents.policy import Agent
from protox_ray.audits.census import CensusTaker
from protox_ray.audits.failures import counting
from protox_ray.audits.failures.counting import DEFAULT_STEPS, Count, FailureCounter
from protox_ray.audits.failures.describing import Describer, Description
from protox_ray.audits.failures.film import film
from protox_ray.audits.failures.rare import STARTS_PER_EPISODE, Search, Searcher
from protox_ray.audits.failures.replays import Player
from protox_ray.audits.failures.rescue import Case, Inquiry, opening_steps, take_turn
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.failures.tally import Tally
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.workers import Map, chunks

# A kind of change may take this share of the count's steps on one failure, or else these tries.
SHARE_OF_STEPS, USUAL_TRIES = 0.025, 50
# Fewer failures are looked into, rather than each with fewer replays than this.
LEAST_REPLAYS = 40
# Of the failures that are the other policy's own, so many are looked into too.
OTHERS_RESCUES = 3
# So many are looked into at once, and then progress is stored.
AT_ONCE = 16
FILMS_PER_POLICY, FILMS_SHARE = 2, 0.1
# Unless the user says, a search has no more episodes than the count, and is made within these.
LEAST_SEARCHED, MOST_SEARCHED = 50, 500
# It has this share of the steps that the count leaves.
SEARCH_SHARE = 0.5
# In effect, no limit.
UNLIMITED = 10**18


class AuditProgress(BaseModel):
    """All that an audit has found so far. It goes on from any state that it offered to keep.

    Attributes:
        replay_steps: Those that were left for the `cases`.
    """

    count: Count = Count()
    search: Search | None = None
    description: Description | None = None
    replay_steps: int = 0
    cases: list[Case] = []


@dataclass(frozen=True)
class Audit:
    """A finished audit.

    Attributes:
        films: Of the `cases` at their positions.
        unexamined: How many more failures would have been looked into, given the steps.
    """

    count: Count
    tally: Tally
    search: Search | None
    description: Description
    cases: list[Case]
    films: dict[int, dict[str, Any]]
    unexamined: int
    follows_seed: bool
    cautions: list[str]


def run_audit(
    agents: Sequence[Agent],
    settings: AuditSettings,
    seed: int,
    workers: Map,
    progress: AuditProgress,
    keep: Callable[[AuditProgress], None],
    *,
    is_sure: bool = True,
) -> Audit:
    """Audit `agents[0]`, against `agents[1]` if there is one.

    Args:
        progress: Is filled in as the work goes on, and handed to `keep` when it is fit to store.
        is_sure: Whether it is known, without playing, that `progress` is of these very agents.
    """
    taker = _taker_for(agents, settings, workers, progress.count)
    worst = (
        [policy.worst for policy in progress.count.tally.policies] if progress.count.tally else ()
    )
    if progress.count.played and not taker.can_resume(is_sure, worst):
        progress = AuditProgress()
        taker = _taker_for(agents, settings, workers, progress.count)
    if not (settings.episodes or settings.tries) or settings.max_env_steps:
        log.info("The audit takes at most %s steps.", f"{_limit(settings, 0):,}")
    count, census = progress.count, progress.count.census
    counter = FailureCounter(agents, settings, seed, taker, count, partial(keep, progress))
    tally, cautions = counter.finish(), taker.check_seen() if settings.fail else []
    players = list(map(Player, taker.policies, taker.observers))
    if progress.description is None:
        progress.search = progress.search or _search_for(agents[0], settings, seed, count, taker)
        if progress.search:

            def keep_search(steps: int) -> None:
                census.steps += steps
                keep(progress)

            Searcher(players[0], progress.search, taker.workers, keep_search).finish()
        limit = _limit(settings, census.steps)
        with bar("Looking for rules", 1):
            describer = Describer(counter, players, tally, limit - census.steps)
            progress.description = describer.describe()
        progress.replay_steps = limit - census.steps
        keep(progress)
    film_steps = int(FILMS_SHARE * progress.replay_steps)
    wanted = _worth_looking_into(tally, progress.search, settings) if taker.follows_seed else []
    inquiries = _afforded(wanted, progress.replay_steps - film_steps, count, settings, len(agents))
    with bar("Replaying the worst episodes", len(inquiries)) as advance:
        for some in chunks(inquiries[len(progress.cases) :], AT_ONCE):
            some = _finished(players, some, taker.workers)
            progress.cases += [inquiry.case for inquiry in some if inquiry.case]
            census.steps += sum(inquiry.spent for inquiry in some)
            advance(len(some))
            keep(progress)
    cases = progress.cases
    chosen, filmed_steps = _worth_filming(cases, film_steps)
    filmed = taker.workers(partial(film, agents, players), [cases[index] for index in chosen])
    films = dict(zip(chosen, filmed, strict=True))
    census.steps += filmed_steps
    unexamined = sum(inquiry.tries > 0 for inquiry in wanted[len(inquiries) :])
    found = progress.search, progress.description, cases, films, unexamined
    return Audit(count, tally, *found, taker.follows_seed, cautions)


def _taker_for(
    agents: Sequence[Agent], settings: AuditSettings, workers: Map, count: Count
) -> CensusTaker:
    candidates = counting.candidate_failures(agents[0], settings)
    observers = counting.observers_for(agents, [count.tally.failure] if count.tally else candidates)
    policies = [agent.policy for agent in agents]
    return CensusTaker(
        policies, observers, workers, count.census, counting.counting_limit(settings)
    )


def _limit(settings: AuditSettings, counted: int) -> int:
    """Episodes and tries that the user asked for are held only to a limit that they gave."""
    if settings.max_env_steps or settings.tries:
        return settings.max_env_steps or UNLIMITED
    least_for_replays = int((1 - counting.COUNTED_SHARE) * DEFAULT_STEPS)
    return max(DEFAULT_STEPS, counted + least_for_replays)


def _search_for(
    agent: Agent, settings: AuditSettings, seed: int, count: Count, taker: CensusTaker
) -> Search | None:
    """Its seeds follow the count's, and its episodes are no part of the rate."""
    assert count.tally is not None
    tally, counted = count.tally, count.census.steps
    obstacles = {
        "no failure is defined. Give --fail": tally.failure is None,
        "its starts are pictures": not (
            agent.interface.features and agent.interface.original.features
        ),
        "no seed would replay what it found": agent.is_stochastic or not taker.follows_seed,
    }
    if obstacle := next((text for text, found in obstacles.items() if found), None):
        if settings.search:
            raise ProtoxError(f"There can be no --search here: {obstacle}.")
        return None
    steps = int(SEARCH_SHARE * (_limit(settings, counted) - counted))
    episodes = settings.search
    if episodes is None:
        episodes = min(
            MOST_SEARCHED, tally.episodes, int(steps * len(tally.policies) / count.length)
        )
        is_new = STARTS_PER_EPISODE * episodes > 3 * tally.episodes  # else the count saw as many
        episodes *= not tally.policies[0].failures.count and episodes >= LEAST_SEARCHED and is_new
    elif not settings.max_env_steps:
        steps = UNLIMITED
    first = seed + taker.to_whole_batches(seed, count.planned)
    return Search(first_seed=first, episodes=episodes, most_steps=steps) if episodes else None


def _worth_looking_into(
    tally: Tally, search: Search | None, settings: AuditSettings
) -> list[Inquiry]:
    """The worst failures. With none to rescue, the worst episode still shows whether it replays."""
    first, *others = tally.policies
    failures = [*first.failures.worst, *(search.failures if search else ())]
    chosen = [(0, outcome) for outcome in failures[: settings.rescues]]
    for other in others:
        chosen += [(1, o) for o in other.own.worst[: min(settings.rescues, OTHERS_RESCUES)]]
    # A game may end before the agent has had a turn, and then there is nothing to replay.
    return [Inquiry(*each, tries=1, allowance=0) for each in chosen if each[1].steps] or [
        Inquiry(0, worst, tries=0, allowance=0) for worst in first.worst[:1] if worst.steps
    ]


def _afforded(
    wanted: list[Inquiry], steps: int, count: Count, settings: AuditSettings, players: int
) -> list[Inquiry]:
    """As many of the first as these steps do for, each with its tries and its share of them."""
    lengths = [inquiry.outcome.steps for inquiry in wanted]
    while len(lengths) > 1 and LEAST_REPLAYS * sum(lengths) > steps:
        lengths.pop()
    afforded = []
    for inquiry, length in zip(wanted, lengths, strict=False):
        allowance = steps * length // sum(lengths)
        usual = max(USUAL_TRIES, int(SHARE_OF_STEPS * count.effort.steps / length))
        # Single actions get half of the replays at most, so that held ones get their turn.
        tries = inquiry.tries and (settings.tries or min(usual, allowance // length // 2))
        if allowance >= opening_steps(inquiry.outcome, players):
            afforded.append(Inquiry(inquiry.policy, inquiry.outcome, tries, allowance))
    return afforded


def _finished(
    players: Sequence[Player], inquiries: Sequence[Inquiry], workers: Map
) -> list[Inquiry]:
    latest = list(inquiries)
    while going := [index for index, inquiry in enumerate(latest) if inquiry.case is None]:
        turns = workers(partial(take_turn, players), [latest[index] for index in going])
        for index, inquiry in zip(going, turns, strict=True):
            latest[index] = inquiry
    return latest


def _worth_filming(cases: Sequence[Case], steps: int) -> tuple[list[int], int]:
    """Each policy's worst episode and its worst ones that have a rescue, and what they cost."""
    chosen, spent = [], 0
    for policy in (0, 1):
        own = [i for i, c in enumerate(cases) if c.policy == policy and c.replay == "replays"]
        rescued = [index for index in own if cases[index].rescue]
        for index in dict.fromkeys([*rescued[:FILMS_PER_POLICY], *own[:1]]):
            outcome, rescue = cases[index].outcome, cases[index].rescue
            cost = outcome.steps + (rescue.outcome.steps if rescue else 0)
            if spent + cost <= steps:
                chosen.append(index)
                spent += cost
    return chosen, spent
