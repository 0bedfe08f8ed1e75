"""A diagnosis from start to end: is anything wrong, what, and do the test episodes bear it out?"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from protox_ray.audits.diagnosis.evidence import Recording
from protox_ray.audits.diagnosis.faults import Fault, Faults, undoable, without
from protox_ray.audits.diagnosis.figures import Cause, Diagnosis, Vocabulary
from protox_ray.audits.diagnosis.inquiry import FaultInquiry
from protox_ray.audits.diagnosis.search import WRONG
from protox_ray.audits.diagnosis.settings import TESTS_RESERVED, DiagnoseSettings
from protox_ray.audits.diagnosis.worlds import BothWorlds
from protox_ray.intervals import ci95, lead_ci95
from protox_ray.rollouts.runner import OutOfStepsError

# The share of the steps for one test, and its most episodes.
TEST_SHARE, MOST_TEST = 0.08, 20

Play = Callable[[Faults, Sequence[int]], np.ndarray | None]


class Diagnoser:
    """Test episode `i` resets with `seed + i`, as in `evaluate`.

    Attributes:
        here, home: The test episodes' returns. Home's may be a recording's, or unknown.
    """

    def __init__(
        self,
        worlds: BothWorlds,
        recording: Recording | None,
        vocabulary: Vocabulary,
        settings: DiagnoseSettings,
        seed: int,
    ) -> None:
        self.worlds, self.recording, self.vocabulary = worlds, recording, vocabulary
        self.inquiry = FaultInquiry(worlds, recording, seed)
        count = settings.test_episodes or self.inquiry.count(TEST_SHARE, MOST_TEST)
        self._compare(range(seed, seed + count))
        is_close = self.standard is not None and self._is_wrong(self.here) is None
        affords = worlds.budget.affords(2 * self._test_steps, 100) > 2 * TESTS_RESERVED
        if is_close and affords and not settings.test_episodes:
            self._compare(range(seed, seed + 2 * count))

    def _compare(self, seeds: Sequence[int]) -> None:
        here = self.worlds.undone((), seeds)
        assert here is not None
        self.seeds, self.here = seeds, here
        self.home = self.recording.returns if self.recording else self.worlds.made((), seeds)

    @property
    def _test_steps(self) -> int:
        return self.inquiry.length * len(self.seeds)

    @property
    def home_return(self) -> float | None:
        agent = self.worlds.here.agent
        return agent.training_return if self.home is None else float(self.home.mean())

    @property
    def standard(self) -> float | None:
        known = self.home_return
        return self.worlds.here.agent.interface.solved if known is None else known

    def _is_wrong(self, returns: np.ndarray) -> bool | None:
        """None where the loss could be luck, or there is nothing to hold the returns to."""
        if (standard := self.standard) is None:
            return None
        loss = standard - returns.mean()
        if loss <= WRONG * abs(standard - self.inquiry.random):
            return False
        spread = None if self.home is None else lead_ci95(returns, self.home, paired=False)
        return True if loss > (spread or ci95(returns) or 0) else None

    def run(self) -> tuple[Diagnosis, Faults]:
        """The figures, and the faults that the adapter is to undo."""
        is_wrong, faults = self._is_wrong(self.here), Faults()
        if is_wrong is not False:
            arguments, reserved = list(self.vocabulary.arguments), TESTS_RESERVED * self._test_steps
            faults = self.inquiry.faults(self.standard, arguments, reserved)
        standing = self._standing(faults, bool(is_wrong))
        faults = tuple(standing)
        undone = tuple(fault for fault in undoable(faults) if fault.kind != "argument")
        if (mended := self._tested(self.worlds.undone, undone)) is None:
            mended, undone = self.here, ()
        causes = [cause.replace(in_adapter=fault in undone) for fault, cause in standing.items()]
        causes.sort(key=lambda cause: (not cause.proved, -cause.cost))
        different = self.inquiry.evidence.responding_differently(faults)
        if is_wrong and (different or not causes) and self._is_unexplained(faults, causes):
            causes.append(self.vocabulary.cause(Fault("dynamics", different)))
        figures = Diagnosis(
            home="environment" if self.worlds.home else "recording" if self.recording else None,
            home_return=self.home_return,
            home_ci95=None if self.home is None else ci95(self.home),
            return_mean=self.here.mean(),
            return_ci95=ci95(self.here),
            mended_return=mended.mean(),
            mended_ci95=ci95(mended),
            random_return=self.inquiry.random,
            standard=self.standard,
            episodes=len(self.seeds),
            is_wrong=bool(causes) or is_wrong,
            is_mended=bool(undone) and self._is_wrong(mended) is False,
            finished=self.inquiry.finished,
            causes=causes,
        )
        return figures, undone

    def _standing(self, faults: Faults, is_wrong: bool) -> dict[Fault, Cause]:
        """A fault that fails its test is dropped, unless it is part of a mend that works."""
        whole = self._tested(self.worlds.undone, faults)
        works = is_wrong and whole is not None and self._is_wrong(whole) is False
        causes = {fault: self._proved(fault, faults) for fault in faults}
        # Where it isn't plain that anything is wrong, only a mend that is proved shows it.
        if not (is_wrong or any(c.proved and c.test == "undone" for c in causes.values())):
            return {}
        return {fault: c for fault, c in causes.items() if c.proved or works or not c.test}

    def _tested(self, play: Play, faults: Faults) -> np.ndarray | None:
        with suppress(OutOfStepsError):
            return play(faults, self.seeds)
        self.inquiry.finished = False
        return None

    def _proved(self, fault: Fault, faults: Faults) -> Cause:
        """By undoing it here, or if that can't be done or gains nothing, by making it at home."""
        cause, worlds = self.vocabulary.cause(fault), self.worlds
        tests = [("undone", worlds.undone, without(faults, fault), faults)] * fault.can_be_undone
        for test, play, with_it, without_it in [*tests, ("made", worlds.made, (fault,), ())]:
            bad = None if cause.proved else self._tested(play, with_it)
            if bad is not None and (good := self._tested(play, without_it)) is not None:
                spread = lead_ci95(good, bad, paired=worlds.here.raw.follows_seed) or 0
                cause = cause.replace(
                    test=test,
                    return_with=bad.mean(),
                    return_without=good.mean(),
                    cost_ci95=spread,
                    proved=bool(good.mean() - bad.mean() > spread),
                )
        return cause

    def _is_unexplained(self, faults: Faults, causes: Sequence[Cause]) -> bool:
        """Whether a loss is left, of which the causes that last account for under half."""
        if self.home is None and not self.recording:  # it may never have played better
            return False
        best = self._tested(self.worlds.undone, faults)
        if best is None or not (self.inquiry.finished or not causes) or not self._is_wrong(best):
            return False
        lasting = [c for c in causes if c.test != "undone"]
        # There is no measure of one that wasn't tested, or of returns over steps of other lengths.
        explained = sum(c.cost if c.test and c.kind != "rate" else np.inf for c in lasting)
        return bool(2 * explained < (self.standard or 0) - best.mean())
