"""A tree as JavaScript, for a browser or for Node."""

import re
from collections.abc import Iterator

from protox_ray.trees.export.leaves import flag_values
from protox_ray.trees.export.legend import legend
from protox_ray.trees.export.source import Source
from protox_ray.trees.model.named import NamedTree

_FLAGS = """
// From a flat mask, or one for each part of the action.
function protoxFlags(mask) {
    if (mask == null) {
        throw new TypeError("this tree needs the mask; a mask of ones allows every action");
    }
    const flags = Array.from(mask).flatMap((part) => (part.length ? Array.from(part) : part));
    const needed = PROTOX_VALUES.length;
    if (flags.length !== needed) {
        throw new RangeError(`the mask has ${flags.length} flags, and needs ${needed}`);
    }
    return flags;
}"""

_FIRST_ALLOWED = """
// A ranking lists flags, best first. Where the mask allows nothing, the best is taken.
function protoxFirstAllowed(mask, ranking) {
    return PROTOX_VALUES[ranking.find((flag) => mask[flag]) ?? ranking[0]];
}"""

_NEAREST = """
// {name}. Of rows that tie, the least number is taken.
function protox_feature_{column}(state) {{
    let best = Infinity, value = Infinity;
    for (const row of [{rows}]) {{
        if (({absent}) || !({passes})) continue;
        const key = {key};
        const number = {number};
        if (best > key) [best, value] = [key, Infinity];
        if (key === best && value > number) value = number;
    }}
    return Infinity > best ? value : {otherwise};
}}"""


def to_javascript(named: NamedTree, *, as_module: bool = False) -> str:
    """A script that Node can also `require` or `import`, or else an ECMAScript module."""
    script = 'if (typeof module !== "undefined") module.exports = { act };'
    # Our own `<` has a space after it. Escaped, none in a name can end a page's script element.
    text = re.sub("<(?! )", r"\\x3c", _JavaScript(named).text())
    return f"{text}\n{'export { act };' if as_module else script}\n"


class _JavaScript(Source):
    helpers = {"protoxFlags": _FLAGS, "protoxFirstAllowed": _FIRST_ALLOWED}
    bounding = "Math.max", "Math.min"
    nearest_loop = _NEAREST

    def input(self, place: int | str) -> str:
        return f"Number(state[{place}])"

    def first_allowed(self, ranking: list[int]) -> str:
        return self.call("protoxFirstAllowed", "mask", ranking)

    def returning(self, parts: list[str]) -> list[str]:
        *lines, last = self.giving(parts)
        return [*lines, f"{last};"]

    def file(self, body: list[str]) -> list[str]:
        lines = [f"// {line}".rstrip() for line in legend(self.named)]
        if self.named.masked:
            lines += ["", f"const PROTOX_VALUES = {flag_values(self.named.actions)};"]
        return [*lines, "", *self._opening(), *body, "}", *self.called_helpers()]

    def _opening(self) -> Iterator[str]:
        named, width = self.named, len(self.named.inputs)
        yield "function act(state, mask) {" if named.masked else "function act(state) {"
        refusal = f'throw new RangeError("a state is {width} numbers");'
        yield f"    if (state.length !== {width}) {refusal}"
        if named.mask_columns:
            yield f"    mask ??= {named.mask_columns}.map((column) => state[column]);"
        if named.masked:
            yield f"    mask = {self.call('protoxFlags', 'mask')};"
        for column, variable in self.variables_read():
            yield f"    const {variable} = {self.value(column)};"
