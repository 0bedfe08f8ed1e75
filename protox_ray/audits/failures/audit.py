"""A whole audit: count the failures, describe them, and look for their decisive steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from protox_ray.agents.policy import Agent
from protox_ray.audits.failures.counting import Census, CensusTaker
from protox_ray.audits.failures.describing import Describer, Description
from protox_ray.audits.failures.film import film
from protox_ray.audits.failures.rescue import Case, Suspect, look_into
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.failures.tally import Tally
from protox_ray.progress import bar
from protox_ray.workers import Map

# A kind of change may take this share of an audit's steps on one failure, or else these tries.
SHARE_OF_STEPS, LEAST_TRIES = 0.025, 50
# Of the failures that are the other policy's own, so many are looked into too.
OTHERS_RESCUES = 3
FILMS_PER_POLICY = 2


class Progress(BaseModel):
    """All that an audit has found so far. It goes on from any state that it offered to keep."""

    census: Census = Census()
    description: Description | None = None
    cases: list[Case] = []


@dataclass(frozen=True)
class Audit:
    """A finished audit. `films` are of the `cases` at their positions."""

    census: Census
    tally: Tally
    description: Description
    cases: list[Case]
    films: dict[int, dict[str, Any]]


def run_audit(
    agents: Sequence[Agent],
    settings: AuditSettings,
    seed: int,
    workers: Map,
    progress: Progress,
    keep: Callable[[], None],
) -> Audit:
    """Audit `agents[0]`, against `agents[1]` if there is one.

    Args:
        progress: Is filled in as the work goes on, and `keep` is called when it is fit to store.
    """
    census, cases = progress.census, progress.cases
    tally = CensusTaker(agents, settings, seed, workers, keep).count(census)
    if progress.description is None:
        with bar("Looking for rules", 1):
            progress.description = Describer(agents, census, tally, seed, workers).describe()
        keep()
    suspects = _suspects(census, tally, settings)[len(cases) :]
    with bar("Replaying the worst episodes", len(suspects)) as advance:
        for case in workers(partial(look_into, agents, tally.criterion), suspects):
            cases.append(case)
            advance(1)
            keep()
    chosen = _worth_filming(cases)
    films = workers(partial(film, agents), [cases[index] for index in chosen])
    return Audit(census, tally, progress.description, cases, dict(zip(chosen, films, strict=True)))


def _suspects(census: Census, tally: Tally, settings: AuditSettings) -> list[Suspect]:
    """The worst failures. With none to rescue, the worst episode still shows whether it replays."""
    first, *others = tally.records
    chosen = [(0, outcome) for outcome in first.failures.worst[: settings.rescues]]
    for other in others:
        chosen += [(1, o) for o in other.own.worst[: min(settings.rescues, OTHERS_RESCUES)]]
    steps = SHARE_OF_STEPS * census.effort.steps
    return [
        Suspect(policy, outcome, settings.tries or max(LEAST_TRIES, int(steps / outcome.steps)))
        for policy, outcome in chosen
    ] or [Suspect(0, first.worst[0], tries=0)]


def _worth_filming(cases: Sequence[Case]) -> list[int]:
    """Each policy's worst episode, and its worst ones that have a rescue."""
    chosen: list[int] = []
    for policy in (0, 1):
        own = [i for i, c in enumerate(cases) if c.policy == policy and c.replay == "replays"]
        rescued = [index for index in own if cases[index].rescue]
        chosen += list(dict.fromkeys([*rescued[:FILMS_PER_POLICY], *own[:1]]))
    return chosen
