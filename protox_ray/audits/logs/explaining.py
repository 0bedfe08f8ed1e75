"""What precedes a log's failures: rules fitted to some episodes, and tested on all the others."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from protox_ray.audits.failures.describing import LEADS
from protox_ray.audits.failures.findings import (
    LEAST_EPISODES,
    PLOTTED,
    Finding,
    find,
    held_out,
    plot_of,
    tested,
)
from protox_ray.audits.failures.patterns import Pattern, Term
from protox_ray.audits.logs.precursors import fit_precursor
from protox_ray.data.logs.log import EMPTY, Batch, Batches, Key, Log
from protox_ray.data.tables.categories import MAX_VALUES
from protox_ray.envs.actions import Choice
from protox_ray.text import one_line

# A rule is fitted to so many numbers at most, from this many episodes of each kind.
MAX_NUMBERS = 2_000_000
LEAST_FITTED, MOST_FITTED = 50, 500


@dataclass(frozen=True)
class _Input:
    """A number that a rule may read, or with a `value`, whether a word or a choice is that one."""

    name: str
    key: Key
    value: float | None = None

    def of(self, batch: Batch) -> np.ndarray:
        values = batch.values[self.key]
        if self.value is not None:
            return values == self.value
        return np.where((values == EMPTY) | np.isinf(values), np.nan, values)


@dataclass(frozen=True)
class Explainer:
    """Each array has an entry for every episode.

    Attributes:
        moments: The position of the step at which it fails, or its length if it doesn't.
        defining: What the conditions of failure read.
    """

    log: Log
    batches: Batches
    lengths: np.ndarray
    moments: np.ndarray
    defining: Collection[Key]
    seed: int

    @cached_property
    def _failed(self) -> np.ndarray:
        return self.moments < self.lengths

    @cached_property
    def _is_timed(self) -> bool:
        """Whether failures happen at a step, or are a label that whole episodes bear."""
        return bool(np.mean(self.moments[self._failed] > 0) > 0.5)

    @cached_property
    def _inputs(self) -> list[_Input]:
        words, actions, inputs = next(iter(self.batches)).words, self.log.actions, []
        for name, key in self.log.inputs.items():
            if key in self.defining and not self._is_timed:
                continue
            values: dict[Any, str]
            if key in words:
                values = dict(enumerate(words[key])) if len(words[key]) <= MAX_VALUES else {}
            elif key in self.log.coded:
                codes = set().union(*(np.unique(b.values[key]).tolist() for b in self.batches))
                values = {code: f"{code:g}" for code in sorted(codes - {EMPTY})[:MAX_VALUES]}
            elif key[0] == "actions" and isinstance(actions, Choice):
                values = dict(zip(actions.values, actions.names, strict=True))
            else:
                inputs.append(_Input(name, key))
                continue
            inputs += [_Input(f"{name}={word}", key, value) for value, word in values.items()]
        return inputs

    @property
    def _names(self) -> list[str]:
        return [one_line(each.name) for each in self._inputs]

    def findings(self) -> list[Finding]:
        if not self._failed.any():
            return []
        if not self._inputs:
            return [Finding(topic="during", reason="too_few")]
        found = list(self._during())
        found += [self._before(lead) for lead in LEADS if self._is_timed]
        return [f.model_copy(update={"rule": f.rule and self._in_words(f.rule)}) for f in found]

    def _in_words(self, rule: str) -> str:
        """`mode=eco ≥ 1` as `mode = eco`."""
        for each, name in zip(self._inputs, self._names, strict=True):
            if "=" in name and (each.value is not None or each.key[0] == "states"):
                for test, sign in (("[≥=] 1", " = "), ("[≤=] 0", " ≠ ")):
                    said = name.replace("=", sign, 1)
                    rule = said.join(re.split(rf"{re.escape(name)} {test}\b", rule))
        return rule

    def _episodes(self, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The number of each that is `chosen`, and its steps before any failure (steps, inputs)."""
        ends = self.moments if self._is_timed else self.lengths
        first = 0
        for batch in self.batches:
            numbers = first + np.flatnonzero(chosen[first : first + len(batch.ids)])
            if len(numbers):
                rows = np.column_stack([each.of(batch) for each in self._inputs])
                for number, start in zip(numbers, batch.starts[numbers - first], strict=True):
                    yield int(number), rows[start : start + ends[number]].astype(np.float64)
            first += len(batch.ids)

    def _some(self, among: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` episodes of each kind, at random."""
        rng, chosen = np.random.default_rng(self.seed), np.zeros_like(among)
        for kind in (self._failed, ~self._failed):
            chosen[rng.permutation(np.flatnonzero(among & kind))[:count]] = True
        return chosen

    def _during(self) -> Iterator[Finding]:
        """A second rule follows one on flags or constants, which may only restate the failure."""
        failed = self._failed
        if min(failed.sum(), (~failed).sum()) < LEAST_EPISODES:
            yield Finding(topic="during", reason="too_few")
            return
        kept_back = held_out(failed, np.arange(len(failed)))
        share = MAX_NUMBERS // len(self._inputs) // 2
        count = int(np.clip(share / self.lengths.mean(), LEAST_FITTED, MOST_FITTED))
        chosen = self._some(~kept_back, count)
        most = max(2 * len(self._inputs), 2 * share // chosen.sum())
        sample = {number: _thinned(steps, most) for number, steps in self._episodes(chosen)}
        rows = np.concatenate([*sample.values()])
        episode = np.repeat([*sample], [len(steps) for steps in sample.values()])
        changes = np.nan_to_num(np.diff(rows, axis=0))[np.diff(episode) == 0].any(axis=0)
        telling = changes & [each.key not in self.defining for each in self._inputs]
        pattern = fit_precursor(rows, episode, failed)
        spreads = np.ma.masked_invalid(rows).std(axis=0).filled(0) + 1e-12
        yield self._tested(pattern, kept_back, spreads)
        is_flag = ((rows == 0) | (rows == 1) | np.isnan(rows)).all(axis=0)
        if pattern and (is_flag | ~telling)[pattern.features].all():
            telling[pattern.features] = False
            other = fit_precursor(np.where(telling, rows, np.nan), episode, failed)
            if (second := self._tested(other, kept_back, spreads)).rule:
                yield second

    def _tested(
        self, pattern: Pattern | None, kept_back: np.ndarray, spreads: np.ndarray
    ) -> Finding:
        """On every step of the episodes that were kept back."""
        if pattern is None:
            return Finding(topic="during", reason="none_held")
        holds, plotted, nearest = [], self._some(kept_back, PLOTTED), {}
        for number, steps in self._episodes(kept_back):
            holds.append(pattern.holds(steps).any())
            if plotted[number] and len(steps):
                nearest[number] = steps[_margins(pattern, steps, spreads).argmax()].copy()
        numbers = np.flatnonzero(kept_back)
        found = tested(
            "during", pattern, self._names, np.array(holds), self._failed[numbers], numbers
        )
        if not found.rule:
            return found
        plot = plot_of(pattern, self._names, _filled([*nearest.values()]), self._failed[[*nearest]])
        return found.model_copy(update={"plot": plot})

    def _before(self, lead: int) -> Finding:
        """The state `lead` steps before each failure, against good episodes' at such steps.

        Where nearly all fail, as in runs to breakdown, it is against their own earlier states.
        """
        rng, failed = np.random.default_rng(self.seed), self._failed
        usable = ~failed | (self.moments >= lead)
        cases = self.moments[failed & usable] - lead
        has_good = (~failed).sum() >= LEAST_EPISODES
        chosen = self._some(usable & bool(len(cases)), MOST_FITTED)
        picked = []
        for number, steps in self._episodes(chosen):
            step = len(steps) - lead
            if failed[number]:
                picked.append((number, True, steps[step].copy()))
            if not failed[number]:
                picked.append((number, False, steps[max(min(rng.choice(cases), step), 0)].copy()))
            elif not has_good and step > lead:
                picked.append((number, False, steps[rng.integers(step - lead)].copy()))
        if not picked:
            return Finding(topic="before", lead=lead, reason="too_few")
        episodes, marked, rows = map(np.array, zip(*picked, strict=True))
        found = find("before", self._names, _filled(rows), marked, episodes)
        return found.model_copy(update={"lead": lead, "topic": "before" if has_good else "nearing"})


def _margins(pattern: Pattern, steps: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """How far each step lies inside the pattern, or if negative outside, in features' spreads."""

    def inside(term: Term) -> np.ndarray:
        values = term.axis.of(steps)
        return np.minimum(values - term.low, term.high - values) / spreads[term.axis.feature]

    margins = [np.min([*map(inside, clause)], axis=0) for clause in pattern.clauses]
    return np.nan_to_num(margins, nan=-np.inf).max(axis=0)


def _filled(rows: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """With each column's median in its gaps."""
    known = np.ma.masked_invalid(rows)
    return np.where(np.isnan(rows), np.ma.median(known, axis=0).filled(0), rows)


def _thinned(steps: np.ndarray, most: int) -> np.ndarray:
    """A long episode's extremes, at which a rare cause is likeliest, and steps at even gaps."""
    if len(steps) <= most:
        return steps
    known = np.ma.masked_invalid(steps)
    even = np.linspace(0, len(steps) - 1, most, dtype=int)
    return steps[np.unique([*even, *known.argmax(axis=0), *known.argmin(axis=0)])]
