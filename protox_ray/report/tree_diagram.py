"""A tree laid out as boxes, top down. Sizes are in pixels."""

import re
from dataclasses import dataclass, field

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex

from protox_ray.envs.actions import Choice
from protox_ray.report.palette import CONTINUOUS, MUTED, RULE, colour_of
from protox_ray.report.wording import count, shortened
from protox_ray.trees.named import NamedTree
from protox_ray.trees.rules import condition, outcome, percent, phrases

# A larger tree is drawn with its least visited branches folded.
MAX_TIPS = 12
# Rules are wrapped at the first of these lengths at which the diagram fits a laptop's screen.
RULE_LENGTHS, SCREEN_WIDTH = (36, 26, 18), 940
MAX_LINES, MAX_LINE_LENGTH = 7, 40
CHARACTER, LINE, PADDING = 7.3, 16, 8  # of the 12-pixel monospaced font
GAP, DROP, MARGIN = 14, 40, 6


@dataclass
class Box:
    """A rule, a leaf or a folded branch. `x` is its centre, `y` its top.

    Attributes:
        full: Its text with nothing cut.
        children: Where the rule holds, and where it doesn't.
    """

    node: int
    kind: str
    lines: list[str]
    note: str
    full: str
    share: float
    colour: str
    children: list["Box"] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def width(self) -> float:
        return round(max(CHARACTER * max(map(len, self.lines)), 6 * len(self.note)) + 2 * PADDING)

    @property
    def height(self) -> float:
        return LINE * (len(self.lines) + 1) + 2 * PADDING


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    width: float
    height: float

    @property
    def folded(self) -> bool:
        return any(box.kind == "folded" for box in self.boxes)


def leaf_numbers(named: NamedTree, node: int = 0) -> dict[int, int]:
    """The leaves under `node`, counted from 1 in the order of the rules: left to right."""
    leaves, waiting = [], [node]
    while waiting:
        node = waiting.pop()
        if named.tree.is_leaf(node):
            leaves.append(node)
        else:
            waiting += named.tree.children[node].tolist()
    return {leaf: index for index, leaf in enumerate(leaves, 1)}


def diagram(named: NamedTree, action_span: tuple[float, float]) -> Diagram:
    """`action_span` is the colour scale of a continuous action's first dimension."""
    root = _box(named, 0, _unfolded(named), leaf_numbers(named), action_span)
    for length in RULE_LENGTHS:
        _wrap(root, length)
        outline = _outline(root)
        if np.ptp(outline) <= SCREEN_WIDTH:
            break
    root.x = MARGIN - min(left for left, _ in outline)
    boxes, level, top = [], [root], float(MARGIN)
    while level:
        for box in level:
            box.y = top
            for child in box.children:
                child.x += box.x
        boxes += level
        top += max(box.height for box in level) + DROP
        level = [child for box in level for child in box.children]
    return Diagram(boxes, root.x + max(right for _, right in outline) + MARGIN, top - DROP + MARGIN)


def _unfolded(named: NamedTree) -> set[int]:
    """The splits that are drawn: from the root down, always the most visited one next."""
    drawn: set[int] = set()
    tips = [0]
    while len(tips) < MAX_TIPS and (splits := [n for n in tips if not named.tree.is_leaf(n)]):
        node = max(splits, key=lambda split: named.shares[split])
        drawn.add(node)
        tips = [tip for tip in tips if tip != node] + named.tree.children[node].tolist()
    return drawn


def _box(
    named: NamedTree, node: int, drawn: set[int], numbers: dict[int, int], span: tuple[float, float]
) -> Box:
    share = float(named.shares[node])
    if node in drawn:
        rule = condition(named, node)
        below, above = named.tree.children[node].tolist()
        children = [_box(named, child, drawn, numbers, span) for child in (above, below)]
        return Box(node, "rule", [], percent(share), rule, share, MUTED, children)
    if not named.tree.is_leaf(node):
        inside = [numbers[leaf] for leaf in leaf_numbers(named, node)]
        full = f"Leaves {inside[0]} to {inside[-1]}"
        lines = [count(len(inside), "leaf", "leaves")]
        return Box(node, "folded", lines, percent(share), full, share, RULE)
    action, lines = named.action_at(node), phrases(named, node)
    if isinstance(named.actions, Choice):
        colour = colour_of(int(named.actions.index(np.array(action))))
    else:
        scale = LinearSegmentedColormap.from_list("action", CONTINUOUS)
        colour = to_hex(scale(np.interp(np.ravel(action)[0], span, (0.0, 1.0))))
    note = f"leaf {numbers[node]} · {percent(share)}"
    return Box(node, "leaf", _fitted(lines), note, outcome(named, node), share, colour)


def _wrap(box: Box, length: int) -> None:
    """Break the rules of this branch into lines, between their terms."""
    if not box.children:
        return
    first, *terms = re.split(r" (?=[-+>] )|(?<=,) ", box.full)
    lines = [first]
    for term in terms:
        if len(lines[-1]) + len(term) < length:
            lines[-1] += f" {term}"
        else:
            lines.append(term)
    box.lines = _fitted(lines)
    for child in box.children:
        _wrap(child, length)


def _fitted(lines: list[str]) -> list[str]:
    if len(lines) > MAX_LINES:
        lines = [*lines[: MAX_LINES - 2], "…", lines[-1]]
    return [_shortened_inside(line) for line in lines]


def _shortened_inside(line: str) -> str:
    """A long name is cut, and never the number after it."""
    ending = re.search(r" -?[\d.]{1,20}(e[-+]\d+)?$", line)
    value = ending[0] if ending else ""
    return shortened(line.removesuffix(value), MAX_LINE_LENGTH - len(value)) + value


def _outline(box: Box) -> list[tuple[float, float]]:
    """How far left and right the branch reaches at each level, with its two halves pushed close.

    Sets each child's `x`, for now from its parent's centre.
    """
    levels = [(-box.width / 2, box.width / 2)]
    if box.children:
        left, right = map(_outline, box.children)
        half = (max(a[1] - b[0] for a, b in zip(left, right, strict=False)) + GAP) / 2
        box.children[0].x, box.children[1].x = -half, half
        for level in range(max(len(left), len(right))):
            ends = [
                end + shift
                for side, shift in ((left, -half), (right, half))
                if level < len(side)
                for end in side[level]
            ]
            levels.append((min(ends), max(ends)))
    return levels
