"""What the page shows of a prototype model's folder."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from protox_ray.envs.actions import Quantities
from protox_ray.prototypes.explain.evidence import reasoning
from protox_ray.prototypes.measure.records import GroupFidelity, PrototypeFigures
from protox_ray.report.common import timeline
from protox_ray.report.common.action_table import action_table
from protox_ray.report.common.charts import Chart
from protox_ray.report.common.palette import colour_of
from protox_ray.report.common.pictures import fitted
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.sweeps import Sweep, sweeps
from protox_ray.report.common.wording import WEIGHT_DECIMALS, shortened
from protox_ray.report.prototypes import charts as prototype_charts
from protox_ray.report.results import PROTOTYPE_DATA
from protox_ray.report.stored import Stored

CARD_WEIGHTS = 3
_STILLS = ("overlay", "overlay_before", "importance")


@dataclass(frozen=True)
class Card:
    """A prototype in the gallery.

    Attributes:
        stored: Its origin, coverage and weights.
        stills: Its overlays and importance map.
        strongest: Its own action and those that it weighs on most, each with its weight.
    """

    index: int
    stored: Figures
    frames: list[str]
    stills: dict[str, str]
    strongest: list[tuple[str, float]]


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


@dataclass(frozen=True)
class PrototypeView:
    """`actions` are what prototypes stand for, and `weighed` what they have weights for.

    The two differ only for continuous actions: bands of them, and their parts.
    """

    actions: list[str]
    weighed: list[str]
    discrete: bool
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
    return PrototypeView(
        actions=actions,
        weighed=drawn.get("quantities") or actions,
        discrete=not drawn.get("quantities"),
        prototypes=prototypes,
        largest_weight=max(abs(weight) for p in prototypes for weight in p["weights"]) or 1.0,
        shelves=sorted(shelves, key=lambda shelf: -shelf.figures.share),
        replay=_replay(drawn, shown),
        flips=[
            [
                FlipSide(s, shown[s["frame"]], shown.get(newest.get(s["prototype"], "")))
                for s in flip
            ]
            for flip in flips
        ],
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


def _card(index: int, found: Figures, drawn: Figures, shown: dict[str, str]) -> Card:
    weights, actions = found["weights"], drawn.get("quantities") or drawn["actions"]
    own = None if drawn.get("quantities") else found["owner"]
    order = sorted(range(len(actions)), key=lambda a: (a != own, -abs(weights[a])))
    return Card(
        index,
        found,
        [shown[uri] for uri in found["frames"]],
        {name: shown[found[name]] for name in _STILLS},
        [(actions[action], weights[action]) for action in order[:CARD_WEIGHTS]],
    )


def _replay(drawn: Figures, shown: dict[str, str]) -> timeline.Replay:
    episode, names = drawn["replay"], drawn["actions"]
    agent, model = np.array(episode["agent"]), np.array(episode["model"])
    similar = np.array(episode["similarities"])
    weights = np.round([found["weights"] for found in drawn["prototypes"]], WEIGHT_DECIMALS)
    lanes, key = timeline.choice_lanes({"Agent": agent, "Prototypes": model}, names)
    lanes += [timeline.disagreement_lane(agent != model), timeline.flip_lane(agent)]
    amounts, table = episode.get("amounts"), None
    if amounts:
        parts, theirs, ours = (
            drawn["quantities"],
            *map(np.array, (amounts["agent"], amounts["model"])),
        )
        lanes[:0] = map(timeline.trace_lane, parts, theirs.T, ours.T, ["the model"] * len(parts))
        table = action_table(Quantities.unbounded(len(parts)).renamed(parts), theirs, ours)
    data = {
        "steps": len(agent),
        "disagreements": np.flatnonzero(agent != model).tolist(),
        "flips": np.flatnonzero(timeline.flip_points(agent)).tolist(),
        "firstRow": episode["first_row"],
        "actions": [shortened(name, 60) for name in names],
        "owners": [found["owner"] for found in drawn["prototypes"]],
        "frames": [shown[uri] for uri in episode["frames"]],
        "agent": agent.tolist(),
        # Similarities are stored to five decimals.
        "familiar": (similar.max(axis=1) >= drawn["familiar_similarity"] - 5e-6).tolist(),
        "reasoning": [
            reasoning(step, weights, not amounts, int(chosen))
            for step, chosen in zip(similar, model, strict=True)
        ],
        "model": model.tolist(),
        "table": table,
        "weighed": [shortened(name, 60) for name in drawn.get("quantities") or names],
        "similarities": episode["similarities"],
        "weights": weights.tolist(),
        "maps": episode.get("maps", {}),
    }
    return timeline.Replay(lanes, key, data)
