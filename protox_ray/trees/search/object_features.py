"""Finding the features of a list of objects that explain an agent's actions.

It is forward selection. A choice of row is scored by how much a small tree that reads the row's
numbers explains of what the features so far don't. It is kept if that holds in other states too.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.lists import ObjectList, lists_in, tables_in
from protox_ray.envs.observations.nearest import NearestFeature, RowChoice, Test, with_nearest
from protox_ray.envs.observations.spaces import Feature
from protox_ray.trees.learn.growth import as_table
from protox_ray.trees.learn.screening import screen
from protox_ray.trees.model.digits import rounded

# Two thirds of this many states are fitted, by trees of this depth, and the rest are held out.
STATES, DEPTH = 4500, 5
# What some features explain is what this many trees do, each taking half of its step.
BOOSTS = 5
# At most this many rows are sought, each by trying tests on this many of the best orders.
MOST_CHOICES, BEAM = 4, 4
# Trials read at most this many of the features outside the lists.
MOST_OTHERS = 16
# A choice, or a test, has to take away this share of the error that is left. Beside the rows of
# lanes it takes far more: one lane's nearest hides another's, and trees that read it play worse.
LEAST_GAIN, GAIN_BESIDE_LANES = 0.05, 0.4
# A feature is offered to the learner if it does this share of the explaining.
LEAST_SHARE = 0.005
# Half-widths of the bands that are tried, as shares of a column's reach.
BANDS = (0.1, 0.2, 0.4)

Choice = tuple[ObjectList, RowChoice]
Choices = tuple[Choice, ...]


def find_object_features(
    features: Sequence[Feature],
    states: np.ndarray,
    targets: np.ndarray,
    allowed: Collection[int],
    insist: bool = False,
) -> tuple[NearestFeature, ...]:
    """Unless we `insist`, none where the rows in their own order explain the `targets` better.

    Args:
        states: In the order in which they were met.
        allowed: The places in the state that may be read.
    """
    states = made_finite(states.astype(float))
    if not (lists := list(lists_in(features, states, allowed, insist))):
        return ()
    rows = np.unique(np.linspace(0, len(states) - 1, STATES).astype(int))
    listed = {place for table in tables_in(features) for place in table.ravel().tolist()}
    search = _Search(
        np.asfortranarray(states[rows]), as_table(targets[rows]), sorted(allowed), listed
    )
    chosen: Choices = (search.best_choice(lists, ()),)
    lanes = min(_by_lane(lists), key=search.error, default=())
    if lanes and (1 - GAIN_BESIDE_LANES) * search.held_out(lanes) < search.held_out(chosen):
        chosen, laned, least_gain = lanes, len(lanes), GAIN_BESIDE_LANES
    else:
        laned, least_gain = 0, LEAST_GAIN
    for _ in range(MOST_CHOICES - 1):
        # Once a part has been read in one way, it is read in no other.
        for objects, row in chosen:
            lists = [o for o in lists if o is objects or not o.frame.places & row.places]
        search.aim_beyond(chosen)
        best = search.best_choice(lists, chosen)
        if search.held_out((*chosen, best)) >= (1 - least_gain) * search.held_out(chosen):
            break
        chosen += (best,)
    search.aim_beyond(())
    for index in range(laned, len(chosen)):  # each was tuned without those that came after it
        others = chosen[:index] + chosen[index + 1 :]
        chosen = (*chosen[:index], search.tuned(chosen[index], others), *chosen[index + 1 :])
    needed = 1 / (1 - GAIN_BESIDE_LANES) if laned else 1 - LEAST_GAIN
    is_better = search.held_out(chosen) < needed * search.held_out(())
    return search.used(chosen) if insist or is_better else ()


class _Search:
    def __init__(
        self, states: np.ndarray, targets: np.ndarray, allowed: list[int], listed: set[int]
    ) -> None:
        self._states, self._targets, self._allowed = states, targets, allowed
        self._aim, self._fitted = targets, max(len(states) * 2 // 3, 1)
        self._inputs = self._sorted(states)
        self._columns_of, self.error = lru_cache(32)(self._sorted_features), cache(self._error)
        # Every trial reads all that is outside the lists, so only what helps most stays.
        gains = dict(zip(allowed, self._boosted(())[1], strict=True))
        idle = sorted(set(allowed) - listed, key=gains.__getitem__)[:-MOST_OTHERS]
        self._allowed = sorted(set(allowed).difference(idle))

    def best_choice(self, lists: Sequence[ObjectList], chosen: Choices) -> Choice:
        def error(choice: Choice) -> float:
            return self.error((*chosen, choice))

        plain = sorted(((each, row) for each in lists for row in _orders(each)), key=error)
        best = min((self._with_test(choice, chosen) for choice in plain[:BEAM]), key=error)
        objects, row = best = self._with_test(self.tuned(best, chosen), chosen)
        # With its tests, another order may be the right one, or another reading of the list.
        tests = tuple(test for test in row.tests if test[0] not in row.by)
        others = (other.replace(tests=other.tests + tests) for other in _orders(objects))
        asked = self._best_of(best, others, chosen)[1].model_dump(include={"tests", "order", "by"})
        readings = (
            o for o in lists if o.frame.places & row.places and o.columns == objects.columns
        )
        return self.tuned(min(((o, o.frame.replace(**asked)) for o in readings), key=error), chosen)

    def _with_test(self, choice: Choice, chosen: Choices) -> Choice:
        objects, row = choice
        untested = (c for c in objects.columns if c not in [column for column, *_ in row.tests])
        tests = (test for column in untested for test in _tests(objects, column))
        tried = (row.replace(tests=(*row.tests, test)) for test in tests)
        return self._best_of(choice, tried, chosen, LEAST_GAIN)

    def _best_of(
        self, choice: Choice, rows: Iterable[RowChoice], chosen: Choices, gain: float = 0.0
    ) -> Choice:
        errors = {choice: (1 - gain) * self.error((*chosen, choice))}
        errors |= {
            (choice[0], r): self.error((*chosen, (choice[0], r))) for r in rows if r != choice[1]
        }
        return min(errors, key=errors.__getitem__)

    def tuned(self, choice: Choice, chosen: Choices) -> Choice:
        """Its limits move by ever smaller steps, and then take as few digits as do no harm."""
        for index, (column, low, high) in enumerate(choice[1].tests):
            if column in choice[0].codes or not (low or high):
                continue
            for step in np.repeat(choice[0].values[column].std() / 2.0 ** np.arange(2, 9), 2):
                choice = self._best_of(choice, _moved(choice[1], index, step), chosen)
            for digits in (2, 1):
                limits = (end and rounded(end, digits) for end in choice[1].tests[index][1:])
                rough = _with_limits(choice[1], index, *limits)
                choice = self._best_of(choice, [rough], chosen, -LEAST_GAIN)
        return choice

    def aim_beyond(self, chosen: Choices) -> None:
        """From now on, an `error` is in what these leave unexplained."""
        self.error.cache_clear()
        self._aim = self._boosted(chosen)[0] if chosen else self._targets

    def _error(self, chosen: Choices) -> float:
        return float(
            np.square(screen(*self._table(chosen), self._aim, DEPTH)[0][: self._fitted]).sum()
        )

    def held_out(self, chosen: Choices) -> float:
        return float(np.square(self._boosted(chosen)[0][self._fitted :]).sum())

    def used(self, chosen: Choices) -> tuple[NearestFeature, ...]:
        features = [feature for objects, row in chosen for feature in objects.features(row)]
        gains = self._boosted(chosen)[1]
        useful = gains[-len(features) :] > LEAST_SHARE * gains.sum()
        # A good agent keeps its distance, so its own states say too little of what a gap is worth.
        useful |= [feature.column in feature.row.by for feature in features]
        return tuple({f.name: f for f, used in zip(features, useful, strict=True) if used}.values())

    def _boosted(self, chosen: Choices) -> tuple[np.ndarray, np.ndarray]:
        """What is left of the targets, and what each column gains."""
        table, left = self._table(chosen), self._targets
        total = np.zeros(len(table[0]))
        for _ in range(BOOSTS):
            fully, gains = screen(*table, left, DEPTH)
            left, total = (left + fully) / 2, total + gains
        return left, total

    def _table(self, chosen: Choices) -> list[np.ndarray]:
        """The chosen features, after all that is outside their lists, as `screen` takes them."""
        listed = {place for _, row in chosen for place in row.places}
        outside = [place for place in self._allowed if place not in listed]
        blocks = [[each[outside] for each in self._inputs], *map(self._columns_of, chosen)]
        return [np.vstack(parts) for parts in zip(*blocks, strict=True)]

    def _sorted_features(self, choice: Choice) -> list[np.ndarray]:
        extended = with_nearest(self._states, choice[0].features(choice[1]))
        return self._sorted(extended[:, self._states.shape[1] :])

    def _sorted(self, table: np.ndarray) -> list[np.ndarray]:
        columns = np.ascontiguousarray(table.T)
        return [columns, columns[:, : self._fitted].argsort(axis=1).astype(np.uint32)]


def _by_lane(lists: Sequence[ObjectList]) -> Iterator[Choices]:
    """Where rows keep to lanes: the nearest ahead and behind, in the agent's lane and beside it."""
    for objects in lists:
        for bands in objects.lanes.values():
            for along in (
                column for column in objects.columns if column not in objects.lane_widths
            ):
                sides = (along, 0, None), (along, None, 0)
                tests = ((side, band) for band in bands for side in sides)
                yield tuple((objects, objects.frame.replace(by=[along], tests=t)) for t in tests)


def _orders(objects: ObjectList) -> Iterator[RowChoice]:
    """The nearest along a column, on either side or both, or in a plane; and each column's ends."""
    frame = objects.frame
    signed = [c for c, values in objects.values.items() if values.min() < 0 < values.max()]
    for column in signed:
        for side in ([(column, 0, None)], [(column, None, 0)], []):
            yield frame.replace(by=[column], tests=side)
    for column in objects.columns:
        yield from (frame.replace(by=[column], order=order) for order in ("least", "most"))
    flags = [column for column, codes in objects.codes.items() if len(codes) == 2]
    planes = pairwise(column for column in objects.columns if column not in flags)
    yield from (frame.replace(by=plane) for plane in planes)


def _tests(objects: ObjectList, column: int) -> Iterator[Test]:
    """For codes, each value and each cut. For a coordinate, cuts, and bands at and beside 0."""
    values = objects.values[column]
    if column in objects.codes:
        cuts = [rounded(sum(pair) / 2, 3) for pair in pairwise(objects.codes[column])]
        bands = list(pairwise(cuts))
    else:
        cuts = [rounded(cut, 2) for cut in np.quantile(values, [0.25, 0.5, 0.75])]
        widths = [rounded(share * np.quantile(abs(values), 0.95), 2) for share in BANDS]
        bands = [(a * w, b * w) for w in widths for a, b in ((-1, 1), (1, 3), (-3, -1))]
        bands *= bool(values.min() < 0 < values.max())
    limits = [*bands, *((cut, None) for cut in cuts), *((None, cut) for cut in cuts)]
    return ((column, low, high) for low, high in dict.fromkeys(limits))


def _moved(row: RowChoice, index: int, step: float) -> list[RowChoice]:
    """With a test's limit a step higher or lower. A band around 0 stays around it."""
    _, low, high = row.tests[index]
    limits: list[tuple[float | None, float | None]] = []
    limits += [(low + change, high) for change in (-step, step) if low is not None]
    limits += [(low, high + change) for change in (-step, step) if high is not None]
    if high and low == -high:
        limits = [(-high - change, high + change) for change in (-step, step)]
    return [_with_limits(row, index, *each) for each in limits]


def _with_limits(row: RowChoice, index: int, *limits: float | None) -> RowChoice:
    test = (row.tests[index][0], *(end and rounded(end, 3) for end in limits))
    return row.replace(tests=(*row.tests[:index], test, *row.tests[index + 1 :]))
