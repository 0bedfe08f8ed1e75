"""A tree as one C99 file, which includes nothing and allocates nothing."""

from collections.abc import Iterator

import numpy as np

from protox_ray.trees.export.leaves import flag_values
from protox_ray.trees.export.legend import legend
from protox_ray.trees.export.source import Source
from protox_ray.trees.model.digits import number
from protox_ray.trees.model.named import NamedTree

_SIGNATURE = "void protox_act(const double *state, const unsigned char *mask, double *action)"

# The x87 keeps sums and constants to more digits than a double has, and no C can make it not.
_DOUBLES_ONLY = """
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2 && !defined(PROTOX_ALLOW_X87)
#error "On the x87, a state on a threshold may take the other branch. Use -msse2 -mfpmath=sse."
#endif
"""

# GCC ignores `#pragma STDC FP_CONTRACT`, and contracts by default.
_TIMES = """
// The product is rounded before it is added, as it was when the tree was tested. `volatile` keeps
// a compiler from fusing the two. Don't use -ffast-math, which may change the order of the sums.
static double protox_times(double weight, double value)
{
    volatile double product = weight * value;
    return product;
}"""

_FIRST_ALLOWED = """
// A ranking lists flags, best first. Where the mask allows nothing, the best is taken.
// A null mask gives NaN, which is no action. A mask of ones allows every action.
static double protox_first_allowed(const unsigned char *mask, const int *ranking, int count)
{
    volatile double zero = 0;
    if (!mask) return zero / zero;
    for (int i = 0; i < count; i++) {
        if (mask[ranking[i]]) return protox_values[ranking[i]];
    }
    return protox_values[ranking[0]];
}"""

_MAX = """
static double protox_max(double value, double bound) { return value < bound ? bound : value; }"""

_MIN = """
static double protox_min(double value, double bound) { return value > bound ? bound : value; }"""

_NEAREST = """
// {name}. Of rows that tie, the least number is taken.
static double protox_feature_{column}(const double *state)
{{
    static const int rows[] = {{{rows}}};
    volatile double zero = 0;
    const double infinity = 1 / zero;
    double best = infinity, value = infinity;
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++) {{
        const int row = rows[i];
        if (({absent}) || !({passes})) continue;
        const double key = {key};
        const double number = {number};
        if (key < best) best = key, value = infinity;
        if (key == best && number < value) value = number;
    }}
    return best < infinity ? value : {otherwise};
}}"""


def to_c(named: NamedTree) -> str:
    return _C(named).text()


class _C(Source):
    helpers = {
        "protox_times": _TIMES,
        "protox_first_allowed": _FIRST_ALLOWED,
        "protox_max": _MAX,
        "protox_min": _MIN,
    }
    bounding = "protox_max", "protox_min"
    nearest_loop = _NEAREST

    def __init__(self, named: NamedTree) -> None:
        super().__init__(named)
        # Static tables, since one on the stack may be filled by a call to `memcpy`.
        self._rankings: dict[tuple[int, ...], str] = {}

    def added(self, terms: list[tuple[float, str]]) -> str:
        return super().added([(np.sign(w), self._product(abs(w), name)) for w, name in terms])

    def _product(self, weight: float, variable: str) -> str:
        return variable if weight == 1 else self.call("protox_times", number(weight), variable)

    def square(self, value: str) -> str:
        return self.call("protox_times", value, value)

    def first_allowed(self, ranking: list[int]) -> str:
        table = self._rankings.setdefault(tuple(ranking), f"protox_ranking_{len(self._rankings)}")
        return self.call("protox_first_allowed", "mask", table, len(ranking))

    def returning(self, parts: list[str]) -> list[str]:
        return [*(f"action[{index}] = {part};" for index, part in enumerate(parts)), "return;"]

    def file(self, body: list[str]) -> list[str]:
        return [
            *(f"// {line}".rstrip() for line in legend(self.named)),
            _DOUBLES_ONLY,
            f"{_SIGNATURE};",
            *self._tables(),
            *self.called_helpers(),
            "",
            _SIGNATURE,
            "{",
            *self._opening(),
            *body,
            "}",
        ]

    def _tables(self) -> Iterator[str]:
        if self.named.masked:
            values = ", ".join(map(str, flag_values(self.named.actions)))
            yield f"\nstatic const double protox_values[] = {{{values}}};"
        for ranking, table in self._rankings.items():
            yield f"static const int {table}[] = {{{', '.join(map(str, ranking))}}};"

    def _opening(self) -> Iterator[str]:
        read, shown = self.variables_read(), self.named.mask_columns
        if shown:
            yield f"    unsigned char shown[{len(shown)}];"
            yield from (f"    shown[{i}] = state[{column}] != 0;" for i, column in enumerate(shown))
            yield "    if (!mask) mask = shown;"
        if not self.named.masked:
            yield "    (void)mask;"
        if not read:
            yield "    (void)state;"
        yield from (f"    const double {name} = {self.value(column)};" for column, name in read)
