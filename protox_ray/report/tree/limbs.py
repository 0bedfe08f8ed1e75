"""A robot's features and actions in groups, such as a leg or the body, told from their names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from protox_ray.report.common.wording import NAME_LENGTH, count, shortened

BODY = "body and task"

_ENDS = {"f": "front", "r": "rear", "h": "hind"}
_HANDS = {"l": "left", "r": "right"}
# Such as FL or LF for the front left.
_SIDES = (
    {word: word for word in ("front", "fore", "middle", "back", "rear", "hind", "left", "right")}
    | _HANDS
    | {hand + end: f"{_ENDS[end]} {_HANDS[hand]}" for end in "fh" for hand in _HANDS}
    | {end + hand: f"{_ENDS[end]} {_HANDS[hand]}" for end in _ENDS for hand in _HANDS}
)
_LIMBS = {
    "leg": {"leg", "hip", "thigh", "knee", "calf", "shin", "ankle", "foot", "toe"},
    "arm": {"arm", "shoulder", "elbow", "wrist", "hand", "finger", "gripper"},
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _limb(name: str) -> str | None:
    """`front right leg` for `FR_calf_angle`, and `leg 2` for `knee2`."""
    words = _words(name)
    kind = next((kind for kind, parts in _LIMBS.items() if parts & {*words}), None)
    if sides := [_SIDES[word] for word in words if word in _SIDES]:
        return " ".join([*sides, kind or "side"])
    number = next(filter(str.isdigit, words), None)
    return f"{kind} {number}" if kind and number else kind


@dataclass(frozen=True)
class Limbs:
    """The group of each of the `actions` and of each of the `features`, by their places."""

    actions: list[str]
    features: list[str]


def limbs_of(actions: Sequence[str], features: Sequence[str]) -> Limbs | None:
    """None, unless the actions' names tell of at least two limbs, and not of one for each."""
    own = [_limb(name) for name in actions]
    limbs = {*own} - {None}
    if not 2 <= len(limbs) < len(actions):
        return None
    read = [limb if limb in limbs else None for limb in map(_limb, features)]
    return Limbs([limb or BODY for limb in own], [limb or BODY for limb in read])


def in_short(chosen: Sequence[str], features: Sequence[str], actions: Sequence[str]) -> list[str]:
    """Some of the `features`, with one phrase for any kind of which all are there."""
    kinds = {name: _kind(name, actions) for name in features}
    known, picked = Counter(kinds.values()), Counter(kinds[name] for name in chosen)

    def phrase(name: str) -> str:
        (of_joint, word), size = kinds[name], known[kinds[name]]
        if size == 1 or picked[kinds[name]] < size or not word:
            return name
        return f"the {word} of any joint" if of_joint else f"the {count(size, f'{word} feature')}"

    return [shortened(text, NAME_LENGTH) for text in dict.fromkeys(map(phrase, chosen))]


def _kind(name: str, actions: Sequence[str]) -> tuple[bool, str]:
    """Whether a feature is named after a joint, and what else its name says first."""
    joint = max((action for action in actions if action in name), key=len, default=None)
    if joint:
        return True, " ".join(_words(name.replace(joint, " ", 1)))
    return False, " ".join(_words(name)[:1])
