"""Gathering evidence and choosing faults, within a limit on steps. No test episode is seen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from protox_ray.audits.diagnosis.evidence import Evidence, Recording
from protox_ray.audits.diagnosis.faults import Fault, Faults
from protox_ray.audits.diagnosis.probes import PROBE_STEPS, probing_spread
from protox_ray.audits.diagnosis.proposals import Freedom
from protox_ray.audits.diagnosis.ranges import Ranges
from protox_ray.audits.diagnosis.responses import Course, Spread
from protox_ray.audits.diagnosis.search import WRONG, FaultSearch
from protox_ray.audits.diagnosis.settings import USUAL_EPISODES, USUAL_STEPS
from protox_ray.audits.diagnosis.worlds import BothWorlds
from protox_ray.progress import log
from protox_ray.rollouts.runner import OutOfStepsError
from protox_ray.seeds import DataSplit

PILOT_EPISODES, PROBING_ROUNDS = 3, 2
# The share of the steps for one candidate and for one world's probes, and their most episodes.
SELECTION_SHARE, MOST_SELECTION = 0.03, 9
PROBE_SHARE, MOST_PROBES = 0.045, 300
# Candidates and guesses leave the steps of so many, for sorting out which faults matter.
SETTLING = 4
# So many candidates are played where both worlds were probed alike, and where they weren't.
FEW_CANDIDATES, MANY_CANDIDATES = 5, 24
# Probes see only what follows a start, so a recording is cut to beginnings of so many steps in all.
RECORDED_STEPS = 3000


class FaultInquiry:
    """Its first few episodes show how long they are, how the agent acts, and what chance earns.

    Attributes:
        finished: False once the steps have run out.
    """

    def __init__(self, worlds: BothWorlds, recording: Recording | None, seed: int) -> None:
        self.worlds, self.recording, self.seed = worlds, recording, seed
        self.freedom, self.finished = Freedom.of(worlds.here.raw), True
        self.evidence = Evidence(self.freedom)
        seeds = self._seeds(DataSplit.SELECT, PILOT_EPISODES, MOST_SELECTION)
        self.played = worlds.as_it_is(worlds.here, seeds)[1]
        self.played_at_home = recording.courses if recording else []
        if worlds.home:
            self.played_at_home = worlds.as_it_is(worlds.home, seeds)[1]
        returns, self.played_at_random = worlds.at_random(seeds)
        self.random = float(returns.mean())
        self.length = max(len(course.states) for course in (*self.played, *self.played_at_home))
        if not (self.played_at_home or worlds.here.raw.capped):
            self.length = worlds.here.raw.horizon  # it may last that long once it is mended
        self.steps = min(worlds.limit, max(USUAL_STEPS, USUAL_EPISODES * self.length))

    def count(self, share: float, most: int, length: int | None = None) -> int:
        """How many episodes a share of the steps pays for."""
        return min(max(int(share * self.steps / (length or self.length)), 3), most)

    def _seeds(self, split: DataSplit, count: int, start: int = 0) -> list[int]:
        return self.worlds.here.raw.episode_seeds(self.seed, split, count, start)

    def faults(self, standard: float | None, names: Sequence[str], reserved: int) -> Faults:
        """Those that play chooses. `names` are of the arguments that differ from home's."""
        seeds = self._seeds(DataSplit.SELECT, self.count(SELECTION_SHARE, MOST_SELECTION))
        search = FaultSearch(self.worlds, seeds, standard, self.random)
        arguments = tuple(Fault("argument", (name,)) for name in names)
        with self._leaving(reserved):
            if (at_home := self.worlds.made((), seeds)) is not None:
                search.standard = float(at_home.mean())  # from the same starts
            search.try_each([arguments], 1)
            if not search.is_within(WRONG):
                self.evidence = self._evidence(arguments)
                with self._leaving(SETTLING * self.length * len(seeds)):
                    self._try_candidates(search, arguments)
            search.settle(self.evidence)
        return search.best

    @contextmanager
    def _leaving(self, steps: int) -> Iterator[None]:
        """The block ends early if it would take any of these."""
        budget, limit = self.worlds.budget, self.worlds.limit
        budget.limit = limit - steps
        try:
            yield
        except OutOfStepsError:
            self.finished = False
        finally:
            budget.limit = limit

    def _try_candidates(self, search: FaultSearch, arguments: Faults) -> None:
        most = FEW_CANDIDATES if self.worlds.home else MANY_CANDIDATES
        search.try_each([(*arguments, *each) for each in self.evidence.candidates], most)
        # Stronger actions saturate, and lead to other states than home's, so we probe again.
        tried = [Faults()]
        for _ in range(PROBING_ROUNDS if self.evidence.comparison else 0):
            others = () if search.is_within(WRONG) else self.evidence.candidates
            if (gains := _gains([search.best, *others])) in tried:
                break
            tried.append(gains)
            again = self._evidence(arguments, gains)
            if again.score < self.evidence.score:
                self.evidence = again
                search.prefer((*arguments, *again.likeliest))
            search.try_each([(*arguments, *each) for each in again.candidates], FEW_CANDIDATES)
        if not (self.worlds.home and search.lasting(self.evidence)):
            search.guess(self.evidence, arguments)
            search.tune()

    def _evidence(self, arguments: Faults, undone: Faults = ()) -> Evidence:
        world, freedom = self.worlds.variant(arguments), self.freedom
        if not freedom.features:
            return Evidence(freedom)
        log.info("Trying random actions, to see how the features respond.")
        probes = self.worlds.probes(world, *self._probing, undone)
        play = self.played_at_home, [*self.played, *self.played_at_random]
        if self.played_at_home:
            both = self._probes_at_home, probes
            return Evidence.of_two(freedom, both, play, probed_alike=bool(self.worlds.home))
        trained, early = world.agent.policy.trained_on, _beginnings(self.played, PROBE_STEPS)
        ranges = Ranges(trained, [*early, *probes], freedom) if trained else None
        return Evidence.of_one(freedom, probes, ranges)

    @cached_property
    def _probing(self) -> tuple[Spread, list[int]]:
        seeds = self._seeds(DataSplit.TRAIN, self.count(PROBE_SHARE, MOST_PROBES, PROBE_STEPS))
        return probing_spread(self.played_at_home or self.played), seeds

    @cached_property
    def _probes_at_home(self) -> list[Course]:
        if self.worlds.home:
            return self.worlds.probes(self.worlds.home, *self._probing)
        courses = self.played_at_home[:MOST_PROBES]
        return _beginnings(courses, max(PROBE_STEPS, RECORDED_STEPS // len(courses)))


def _beginnings(courses: Sequence[Course], steps: int) -> list[Course]:
    return [Course(states[:steps], actions[:steps]) for states, actions in courses]


def _gains(candidates: Sequence[Faults]) -> Faults:
    """The actions' faults in the first candidate that scales any by more than a sign."""
    for faults in candidates:
        if any(abs(v) != 1 for f in faults if f.kind == "action_scale" for v in f.values):
            return tuple(fault for fault in faults if fault.kind.startswith("action"))
    return ()
