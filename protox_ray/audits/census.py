"""A census: several policies play the same seeds, in order, within a limit on steps.

An audit and a check are its readers. Each keeps what it needs of the episodes, and lets them go.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from protox_ray.agents.policy import Policy
from protox_ray.audits.outcomes import Observer, Outcome, Played
from protox_ray.progress import Advance, ignore, log
from protox_ray.requirements.conditions import SeenWords
from protox_ray.rollouts.trial import workers_for
from protox_ray.workers import Map

# A round has as many seeds as went before it, within these. Progress is stored between rounds.
FIRST_ROUND, LARGEST_ROUND = 20, 2000
# An episode is given room for this many times the steps of the longest so far.
HEADROOM = 2
# So many of the first episodes and of the latest are played again before a census is resumed.
RECHECKED = 10


class Census(BaseModel):
    """How far the play has come.

    Attributes:
        steps: All that were taken in the environment, whatever for.
        longest: The steps of the longest episode.
        seen, keys: What the infos had, for `Condition.check_seen`.
        recent: The first episodes and the latest: for each seed, each policy's.
    """

    steps: int = 0
    longest: int = 0
    seen: SeenWords = set()
    keys: set[str] = set()
    recent: list[tuple[Outcome, ...]] = []


@dataclass
class CensusTaker:
    """Plays `policies`, each under its own observer, and counts their steps in `census`."""

    policies: Sequence[Policy]
    observers: Sequence[Observer]
    workers: Map
    census: Census
    limit: int | None

    def __post_init__(self) -> None:
        share, pool = self.limit and self.limit // len(self.policies), self.workers
        for policy, observer in zip(self.policies, self.observers, strict=True):
            self.workers = workers_for(observer.interface, pool, policy, share)
        if not self.census.steps:
            self.census.steps = sum(o.interface.findings.trial_steps or 0 for o in self.observers)

    @property
    def follows_seed(self) -> bool:
        """Whether episodes can be paired, and played again."""
        return all(observer.interface.follows_seed for observer in self.observers)

    def rounds(
        self, seeds: Sequence[int], before: int = 0, advance: Advance = ignore
    ) -> Iterator[list[tuple[Played, ...]]]:
        """For each seed, each policy's episode, a round at a time. They stop if the steps do.

        Args:
            before: How many seeds were played earlier.
        """
        while seeds:
            wanted = min(max(FIRST_ROUND, before), LARGEST_ROUND)
            size = min(self.to_whole_batches(seeds[0], wanted), len(seeds))
            size, room = self._affordable(size)
            played = self._play(seeds[:size], room, advance) if room else []
            if played:
                yield played
            elif size == 1:
                return
            seeds, before = seeds[len(played) :], before + len(played)

    def to_whole_batches(self, seed: int, count: int) -> int:
        """`count` seeds from `seed`, and the rest of their last batch in a vector environment."""
        return count + -(seed + count) % self.observers[0].interface.copies

    def _affordable(self, wanted: int) -> tuple[int, int]:
        """How many seeds to play now, and the most steps that each episode may take."""
        horizon = max(observer.interface.horizon for observer in self.observers)
        if self.limit is None:
            return wanted, horizon
        left = max(self.limit - self.census.steps, 0) // len(self.policies)
        needed = min(HEADROOM * self.census.longest or horizon, horizon)
        count = max(1, min(wanted, left // needed))
        return count, left // count

    def _play(self, seeds: Sequence[int], room: int, advance: Advance) -> list[tuple[Played, ...]]:
        """Only the seeds before the first that lacked room: leaving out long episodes is a bias."""
        census, whole, columns = self.census, len(seeds), []
        for policy, observer in zip(self.policies, self.observers, strict=True):
            played = observer.cutting_at(room).play(policy, seeds, self.workers, advance=advance)
            columns.append(played)
            for place, episode in enumerate(played):
                census.steps += episode.outcome.steps
                census.longest = max(census.longest, episode.outcome.steps)
                census.seen |= episode.seen
                census.keys |= episode.keys
                if episode.outcome.ending == "cut" and room < observer.interface.horizon:
                    whole = min(whole, place)
        rows = list(zip(*columns, strict=True))[:whole]
        census.recent += [tuple(episode.outcome for episode in row) for row in rows]
        del census.recent[RECHECKED:-RECHECKED]
        return rows

    def check_seen(self) -> list[str]:
        """Refuse a condition on a key that no info had. Gives cautions on words that none had."""
        conditions = (event.condition for event in self.observers[0].events)
        return [
            text for c in conditions for text in c.check_seen(self.census.seen, self.census.keys)
        ]

    def can_resume(self, is_sure: bool, others: Sequence[Sequence[Outcome]] = ()) -> bool:
        """Whether the episodes so far may be joined by more, and says which.

        A new copy of an environment that doesn't follow its seed may go through the same scenes.

        Args:
            is_sure: Whether the policies are known to be the same. A function may have read other
                weights this time, so its recent episodes, and its `others`, must play as before.
        """
        if self.follows_seed and (is_sure or self._plays_as_before(others)):
            log.info("Going on after the episodes already played.")
            return True
        log.info("The episodes so far can't be played again as they were, so we start over.")
        return False

    def _plays_as_before(self, others: Sequence[Sequence[Outcome]]) -> bool:
        for index, (policy, observer) in enumerate(zip(self.policies, self.observers, strict=True)):
            before = [
                *(row[index] for row in self.census.recent),
                *(others[index] if others else ()),
            ]
            now = observer.play(policy, [outcome.seed for outcome in before], self.workers)
            if [episode.outcome.identity for episode in now] != [o.identity for o in before]:
                return False
        return True
