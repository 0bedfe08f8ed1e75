"""Letting play choose among the faults that the evidence suggests, on selection episodes alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from protox_ray.audits.diagnosis.evidence import Evidence
from protox_ray.audits.diagnosis.faults import Fault, Faults, undoable, without
from protox_ray.audits.diagnosis.units import next_factors
from protox_ray.audits.diagnosis.worlds import BothWorlds

# As shares of the agent's lead over random play: the loss from which something is wrong, and the
# gain that makes a fault worth naming. Without a return to reach, a gain must be larger.
WRONG, WORTH_NAMING, UNAIDED = 0.1, 0.04, 0.25
# A candidate plays a third of the episodes first, and no more if it is this far behind.
HOPELESS = 0.2
MOST_GUESSES, GUESSING_ROUNDS, TUNING_ROUNDS = 40, 2, 3


@dataclass
class FaultSearch:
    """`best` is always a fair answer, since the steps may run out at any time.

    Attributes:
        standard: What the agent earns where it works, if that is known.
        random: What random actions earn.
    """

    worlds: BothWorlds
    seeds: Sequence[int]
    standard: float | None
    random: float
    best: Faults = ()
    _tried: set[Faults] = field(default_factory=lambda: {()})

    def earned(self, faults: Faults, *, whole: bool = True) -> float:
        """The mean return with the faults undone, of all the episodes or of the first few."""
        few, returns = -(-len(self.seeds) // 3), []
        for seeds in [self.seeds[:few], *[self.seeds[few:]] * whole]:
            if (played := self.worlds.undone(faults, seeds)) is None:
                return -np.inf
            returns += played.tolist()
        return float(np.mean(returns))

    @property
    def lead(self) -> float:
        top = self.earned(self.best) if self.standard is None else self.standard
        return abs(top - self.random)

    def is_within(self, share: float) -> bool:
        """Whether a mend has all but this share of the lead. With none to reach, any will do."""
        if self.standard is None or not self.best:
            return bool(self.best)
        return self.earned(self.best) >= self.standard - share * self.lead

    def try_each(self, candidates: Iterable[Faults], most: int, least_gain: float = 0) -> None:
        """The likelier candidate stays unless a later one is clearly better."""
        started = self.best
        for faults in islice(filter(self._is_new, map(undoable, candidates)), most):
            # With no return to reach, only its other sizes can show that a fault is wholly undone.
            is_unaided = self.standard is None and _places(faults) != _places(self.best)
            if (is_unaided or self.standard is not None) and self._is_enough(started):
                return
            ahead = self.earned(faults, whole=False) - self.earned(self.best, whole=False)
            if ahead < (least_gain / 2 or -HOPELESS * self.lead):
                continue
            earned, needed = self.earned(faults), max(least_gain, WORTH_NAMING * self.lead)
            if is_unaided:
                needed = max(needed, UNAIDED * abs(earned - self.random))
            if earned > self.earned(self.best) + needed:
                self.best = faults

    def _is_enough(self, started: Faults) -> bool:
        """With no return to reach, we stop once the lead has doubled."""
        if self.standard is not None:
            return self.is_within(WORTH_NAMING)
        return self.best != started and self.lead > 2 * (self.earned(started) - self.random)

    def prefer(self, faults: Faults) -> None:
        """Better evidence speaks for these, so they stand unless they play clearly worse."""
        if self.best and self.earned(faults) > self.earned(self.best) - WORTH_NAMING * self.lead:
            self.best = undoable(faults)

    def _is_new(self, faults: Faults) -> bool:
        count = len(self._tried)
        self._tried.add(tuple(sorted(faults)))
        return len(self._tried) > count

    def guess(self, evidence: Evidence, arguments: Faults) -> None:
        """A guess has no evidence for it, so it must win back a third of what is missing."""
        trusts_play = evidence.comparison is None or self.is_within(0.5)
        start = self.best if trusts_play else (*arguments, *evidence.likeliest)
        for _ in range(GUESSING_ROUNDS):
            if self.is_within(WRONG):
                return
            before = self.best
            missing = self.lead if self.standard is None else self.standard - self.earned(before)
            self.try_each(evidence.guesses(start), MOST_GUESSES, missing / 3)
            if (start := self.best) == before:
                return

    def tune(self) -> None:
        """Try each factor larger and smaller: a saturated motor or a recording blurs its size."""
        for _ in range(TUNING_ROUNDS):
            before = self.best
            self.try_each(_resized(before), MOST_GUESSES)
            if self.best == before:
                return

    def prune(self, evidence: Evidence) -> None:
        """Drop each fault whose undoing gains little. One that is in doubt must gain more."""
        top = self.earned(self.best)
        for fault in self.best[::-1]:
            least = WORTH_NAMING if evidence.is_decisive(fault, self.best) else WRONG
            if top - self.earned(without(self.best, fault)) < least * self.lead:
                self.best = without(self.best, fault)

    def harm(self, fault: Fault) -> float | None:
        """The share of its lead that the agent loses at home to this fault, if it can be made."""
        made = self.worlds.made((fault,), self.seeds)
        if made is None or self.standard is None or not self.lead:
            return None
        return (self.standard - float(made.mean())) / self.lead

    def lasting(self, evidence: Evidence) -> Faults:
        """The faults that can't be undone, but for those that play shows to be harmless."""
        is_mended = self.is_within(WRONG)
        found = [fault for fault in evidence.likeliest if not fault.can_be_undone]
        found = [fault for fault in found if fault.kind == "delay" or evidence.fits]
        # An input may seem dead only because the failing agent never got to where it moves.
        found += () if is_mended else evidence.lasting
        harms = ((fault, self.harm(fault)) for fault in found)
        least = WRONG if is_mended else WORTH_NAMING
        return tuple(f for f, harm in harms if (not is_mended if harm is None else harm > least))

    def settle(self, evidence: Evidence) -> None:
        """Where nothing mends the agent, a gain proves little: a patch may give one too.

        A fault is then named if the statistics leave no doubt of it, and play shows it to matter.
        """
        lasting = self.lasting(evidence)
        self.prune(evidence)
        if evidence.comparison and not self.is_within(WRONG):
            likeliest, arguments = evidence.likeliest, self._arguments()
            sure = tuple(f for f in undoable(likeliest) if evidence.is_decisive(f, likeliest))
            is_patch = any(
                not evidence.is_decisive(f, self.best) for f in self.best[len(arguments) :]
            )
            if lasting or is_patch or not self.best:
                self.best = *arguments, *(f for f in sure if self._matters(f, (*arguments, *sure)))
        self.best += lasting

    def _arguments(self) -> Faults:
        return tuple(fault for fault in self.best if fault.kind == "argument")

    def _matters(self, fault: Fault, faults: Faults) -> bool:
        gain = self.earned(faults) - self.earned(without(faults, fault))
        return gain > WORTH_NAMING * self.lead or (self.harm(fault) or 0) > WRONG


def _places(faults: Faults) -> set[tuple[str, tuple[int, ...]]]:
    return {(fault.kind, fault.columns) for fault in faults}


def _resized(faults: Faults) -> Iterator[Faults]:
    for fault in faults:
        if fault.kind.endswith("scale") and len({*fault.values}) == 1 and abs(fault.size) != 1:
            for size in next_factors(fault.size):
                resized = fault._replace(values=(size,) * len(fault.values))
                yield tuple(resized if each == fault else each for each in faults)
