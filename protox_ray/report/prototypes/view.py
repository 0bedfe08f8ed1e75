"""What the page shows of a prototype model's folder."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from protox_ray.envs.actions import Quantities
from protox_ray.prototypes.explain.evidence import contenders, reasoning
from protox_ray.prototypes.measure.records import GroupFidelity, PrototypeFigures
from protox_ray.report.common import timeline
from protox_ray.report.common.action_table import action_table
from protox_ray.report.common.charts import Chart
from protox_ray.report.common.palette import colour_of
from protox_ray.report.common.pictures import Layout, fitted, outline
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.sweeps import Sweep, sweeps
from protox_ray.report.common.wording import WEIGHT_DECIMALS, rough, shortened
from protox_ray.report.prototypes import charts as prototype_charts
from protox_ray.report.results import PROTOTYPE_DATA
from protox_ray.report.stored import Stored

CARD_WEIGHTS = 3
# Beside a picture there is room for this many numbers, or parts of the observation.
BESIDE_PICTURE = 3
EXAMPLES = 4
_STILLS = ("overlay", "overlay_before", "importance")


@dataclass(frozen=True)
class Card:
    """A prototype in the gallery.

    Attributes:
        stored: Its origin, coverage and weights.
        stills: Its overlays and importance map.
        strongest: Its own action and those that it weighs on most, each with its weight.
        numbers: Those of its state that count most, each as its name and value.
    """

    index: int
    stored: Figures
    frames: list[str]
    stills: dict[str, str]
    strongest: list[tuple[str, float]]
    numbers: list[str]


@dataclass(frozen=True)
class Example:
    """A state with its map, and the parts that count most: a label and a share for each."""

    action: str
    frame: str
    outline: str
    parts: list[tuple[str, float]]


@dataclass(frozen=True)
class Shelf:
    """An action, with its figures and its pictured prototypes, those that cover most first."""

    figures: GroupFidelity
    colour: str
    cards: list[Card]
    unpictured: int


@dataclass(frozen=True)
class FlipSide:
    """The step before a flip point, or the point itself. `nearest` pictures its prototype."""

    stored: Figures
    frame: str
    nearest: str | None
    numbers: list[str]


@dataclass(frozen=True)
class PrototypeView:
    """`actions` are what prototypes stand for, and `weighed` what they have weights for.

    The two differ for actions of several parts, and for continuous ones, which come in bands.

    Attributes:
        parts: The names of the cameras and numbers, unless one camera is all that there is.
        mapper: Whose maps the `examples` show: the `agent`'s if it was asked, else the `model`'s.
        moves: Whether a state has several frames.
    """

    actions: list[str]
    weighed: list[str]
    discrete: bool
    layout: Layout
    parts: list[str]
    mapper: str
    examples: list[Example]
    moves: bool
    prototypes: list[Figures]
    largest_weight: float
    shelves: list[Shelf]
    replay: timeline.Replay
    flips: list[list[FlipSide]]
    errors: list[Chart]
    embeddings: list[Chart]
    sweeps: list[Sweep]


def prototype_view(model: PrototypeFigures, stored: Stored) -> PrototypeView:
    drawn = stored.drawn(PROTOTYPE_DATA)
    actions, prototypes = drawn["actions"], drawn["prototypes"]
    pictured = {index: found for index, found in enumerate(prototypes) if "frames" in found}
    uris = [uri for p in pictured.values() for uri in (*p["frames"], *(p[k] for k in _STILLS))]
    newest = {index: found["frames"][-1] for index, found in pictured.items()}
    flips = [(flip["before"], flip["after"]) for flip in drawn["flip_points"]]
    beside = [(side["frame"], newest.get(side["prototype"])) for flip in flips for side in flip]
    shown = fitted([*uris, *drawn["replay"]["frames"], *filter(None, chain(*beside))])
    cards = [_card(index, found, drawn, shown) for index, found in pictured.items()]
    cards.sort(key=lambda card: -card.stored["coverage"])
    shelves = [
        Shelf(
            figures,
            colour_of(action),
            [card for card in cards if card.stored["owner"] == action],
            sum(found["owner"] == action and "frames" not in found for found in prototypes),
        )
        for action, figures in enumerate(model.by_action)
    ]

    def flip_side(side: Figures) -> FlipSide:
        nearest = shown.get(newest.get(side["prototype"], ""))
        return FlipSide(side, shown[side["frame"]], nearest, _numbers(drawn, side))

    replay = _replay(drawn, shown)
    mapper = "agent" if "agent" in replay.data["maps"] else "model"
    return PrototypeView(
        actions=actions,
        weighed=_weighed(drawn),
        discrete=not drawn.get("quantities"),
        layout=Layout.of(drawn["replay"]["frames"][0], drawn),
        parts=[part["name"] for part in drawn.get("parts", ())],
        mapper=mapper,
        examples=_examples(drawn, replay.data, mapper, model),
        moves=any(len(card.frames) > 1 for card in cards),
        prototypes=prototypes,
        largest_weight=max(abs(weight) for p in prototypes for weight in p["weights"]) or 1.0,
        shelves=sorted(shelves, key=lambda shelf: -shelf.figures.share),
        replay=replay,
        flips=[[flip_side(side) for side in flip] for flip in flips],
        errors=[
            prototype_charts.confusion(np.array(drawn["confusion"]), actions),
            prototype_charts.fidelity_by_distance(model),
        ],
        embeddings=[
            prototype_charts.embedding(drawn["embedding"], stage, actions)
            for stage in ("before", "after")
        ],
        sweeps=sweeps(stored.result),
    )


def _weighed(drawn: Figures) -> list[str]:
    return list(drawn.get("weighed") or drawn.get("quantities") or drawn["actions"])


def _written(value: float | str | None) -> str:
    """A part's value: a number, a category's name, or nothing for a camera."""
    return (value or "") if isinstance(value, str | None) else rough(value)


def _labels(drawn: Figures, values: list[float | str | None]) -> list[str]:
    names = (shortened(part["name"], 24) for part in drawn.get("parts", ()))
    return [f"{name} {_written(value)}".strip() for name, value in zip(names, values, strict=True)]


def _numbers(drawn: Figures, state: Figures) -> list[str]:
    """A state's numbers, those first that count most over all test states."""
    values = state.get("values", [])
    labels, parts = _labels(drawn, values), drawn.get("parts", ())
    ranked = sorted(range(len(parts)), key=lambda part: -parts[part]["share"])
    return [labels[part] for part in ranked if values[part] is not None][:BESIDE_PICTURE]


def _examples(
    drawn: Figures, replay: Figures, mapper: str, model: PrototypeFigures
) -> list[Example]:
    """For the commonest actions, the middle one of the mapped steps in which `mapper` takes it."""
    outlines, shares = replay["maps"].get(mapper, ()), replay["shares"].get(mapper)
    taken, examples = np.array(drawn["replay"][mapper][: len(outlines)]), []
    for action in sorted(set(taken), key=lambda action: -model.by_action[action].share)[:EXAMPLES]:
        steps = np.flatnonzero(taken == action)
        step = steps[len(steps) // 2]
        labels = _labels(drawn, drawn["replay"]["values"][step]) if shares else ()
        parts = [(label, shares[step][part]) for part, label in enumerate(labels)]
        parts = sorted(parts, key=lambda part: -part[1])[:BESIDE_PICTURE]
        name, frame = replay["named"][mapper][step], replay["frames"][step]
        examples.append(Example(name, frame, outlines[step], parts))
    return examples


def _card(index: int, found: Figures, drawn: Figures, shown: dict[str, str]) -> Card:
    weights, actions = found["weights"], _weighed(drawn)
    own = found["owner"] if actions == drawn["actions"] else None
    order = sorted(range(len(actions)), key=lambda a: (a != own, -abs(weights[a])))
    return Card(
        index,
        found,
        [shown[uri] for uri in found["frames"]],
        {name: shown[found[name]] for name in _STILLS},
        [(actions[action], weights[action]) for action in order[:CARD_WEIGHTS]],
        _numbers(drawn, found),
    )


def _replay(drawn: Figures, shown: dict[str, str]) -> timeline.Replay:
    episode, names = drawn["replay"], drawn["actions"]
    agent, model = np.array(episode["agent"]), np.array(episode["model"])
    similar = np.array(episode["similarities"])
    weights = np.round([found["weights"] for found in drawn["prototypes"]], WEIGHT_DECIMALS)
    # In full, since a band of several choices holds more than one action.
    named = episode.get("named") or {w: [names[a] for a in episode[w]] for w in ("agent", "model")}
    differs = np.not_equal(named["agent"], named["model"]) if "named" in episode else agent != model
    lanes, key = timeline.choice_lanes({"Agent": agent, "Prototypes": model}, names)
    lanes += [timeline.disagreement_lane(differs), timeline.flip_lane(agent)]
    amounts, table = episode.get("amounts"), None
    if amounts:
        parts, theirs, ours = (
            drawn["quantities"],
            *map(np.array, (amounts["agent"], amounts["model"])),
        )
        lanes[:0] = map(timeline.trace_lane, parts, theirs.T, ours.T, ["the model"] * len(parts))
        table = action_table(Quantities.unbounded(len(parts)).renamed(parts), theirs, ours)
    pairs = episode.get("contenders") or [
        None if amounts else contenders(step @ weights, int(chosen))
        for step, chosen in zip(similar, model, strict=True)
    ]
    data = {
        "steps": len(agent),
        "disagreements": np.flatnonzero(differs).tolist(),
        "flips": np.flatnonzero(timeline.flip_points(agent)).tolist(),
        "firstRow": episode["first_row"],
        "actions": [shortened(name, 60) for name in names],
        "owners": [found["owner"] for found in drawn["prototypes"]],
        "frames": [shown[uri] for uri in episode["frames"]],
        "named": {who: [shortened(name, 60) for name in taken] for who, taken in named.items()},
        # Similarities are stored to five decimals.
        "familiar": (similar.max(axis=1) >= drawn["familiar_similarity"] - 5e-6).tolist(),
        "reasoning": [
            reasoning(step, weights, pair) for step, pair in zip(similar, pairs, strict=True)
        ],
        "table": table,
        "weighed": [shortened(name, 60) for name in _weighed(drawn)],
        "similarities": episode["similarities"],
        "weights": weights.tolist(),
        "maps": {who: list(map(outline, maps)) for who, maps in episode.get("maps", {}).items()},
        "shares": episode.get("shares", {}),
        "values": [list(map(_written, step)) for step in episode.get("values", [[]] * len(agent))],
        "prototypeNumbers": ["".join(_numbers(drawn, found)[:1]) for found in drawn["prototypes"]],
    }
    return timeline.Replay(lanes, key, data)
