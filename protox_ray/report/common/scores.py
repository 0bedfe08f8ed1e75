"""Figures side by side with their intervals and trivial baselines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from protox_ray.report.common import wording

Figures = Mapping[str, Any]


@dataclass(frozen=True)
class Score:
    """A row. One that was never measured has no value, and isn't shown."""

    label: str
    value: float | None
    ci95: float | None = None
    baseline: bool = False

    @classmethod
    def of(cls, label: str, figures: Figures, key: str, *, baseline: bool = False) -> "Score":
        interval = figures.get(f"{key.removesuffix('_mean')}_ci95")
        return cls(label, figures.get(key), interval, baseline)


@dataclass(frozen=True)
class Row:
    """A score as it is drawn: its interval's ends and its value, as percentages of the scale.

    A value that is `under` the scale is drawn at its low end.
    """

    label: str
    text: str
    baseline: bool
    low: float
    at: float
    high: float
    under: bool


@dataclass(frozen=True)
class Scoreboard:
    title: str
    note: str
    rows: list[Row]


def scoreboard(
    title: str,
    note: str,
    scores: Sequence[Score],
    write: Callable[[float, float | None], str],
    span: tuple[float, float] | None = None,
) -> Scoreboard:
    """Scores on one scale: `span`, or else the one that just holds their intervals."""
    known = [(s, s.value, s.ci95 or 0.0) for s in scores if s.value is not None]
    ends = span or [value + side * ci95 for _, value, ci95 in known for side in (-1, 1)]
    low, high = min(ends), max(ends)

    def place(value: float) -> float:
        fraction = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
        return round(4 + 92 * fraction, 2)

    rows = [
        Row(s.label, write(v, s.ci95), s.baseline, place(v - ci), place(v), place(v + ci), v < low)
        for s, v, ci in known
    ]
    return Scoreboard(title, note, rows)


def return_board(players: Mapping[str, Figures], search: Figures) -> Scoreboard:
    """The returns of those `players` that have played, and of random play if `search` has it."""
    played = {name: p for name, p in players.items() if p.get("return_mean") is not None}
    episodes = {name: figures["episodes"] for name, figures in played.items()}
    most = max(episodes.values())
    fewer = "".join(f" ({name}: {n:,})" for name, n in episodes.items() if n < most)
    note = f"Mean return over {wording.count(most, 'test episode')}{fewer}."
    scores = [Score.of(name, figures, "return_mean") for name, figures in played.items()]
    scores.append(Score.of("Random actions", search, "random_return", baseline=True))
    return scoreboard("How well it plays", note, scores, wording.amount)


def tree_boards(result: Figures, discrete: bool) -> list[Scoreboard]:
    tree, refined = result["tree"], result.get("refined", {})
    fidelity = scoreboard(
        "How often it agrees" if discrete else "How closely it follows",
        "Fidelity: the share of test states in which it takes the agent's action."
        if discrete
        else "Fidelity: R² against the agent's actions in test states. 1 is a perfect copy.",
        [
            Score.of("Tree, in the agent's states", tree, "fidelity"),
            Score.of("Tree, in its own states", tree, "fidelity_own"),
            Score.of("Refined, in the agent's states", refined, "fidelity"),
            Score.of("Refined, in its own states", refined, "fidelity_own"),
            Score.of("A constant action", tree, "constant_fidelity", baseline=True),
        ],
        wording.share if discrete else wording.ratio,
        (0, 1),
    )
    if "agent" not in result:
        return [fidelity]
    players = {"Agent": result["agent"], "Tree": tree, "Refined (a replacement)": refined}
    returns = return_board(players, result["search"])
    if tree["verdict"]:
        lead = tree["return_mean"] - result["agent"]["return_mean"]
        paired = (
            f" {wording.paired('the tree', lead, tree['lead_ci95'])}. A match allows a loss of "
            f"up to {wording.rough(result['search']['epsilon'])}, interval included."
        )
        returns = replace(returns, note=returns.note + paired)
    return [returns, fidelity]


def prototype_boards(model: Figures, run: Figures) -> list[Scoreboard]:
    """`run` has the agent's return and that of random play, where they were measured."""
    neighbour, discrete = "Nearest training state", model.get("discrete", True)
    write = wording.share if discrete else wording.ratio
    meaning = (
        "the share of test states in which it takes the agent's action"
        if discrete
        else "R² against the agent's actions in test states"
    )
    overall = scoreboard(
        "How often it agrees" if discrete else "How closely it follows",
        f"Fidelity: {meaning}. There are "
        f"{model['test_steps']:,}, from {wording.count(model['test_episodes'], 'episode')}.",
        [
            Score.of("Prototypes", model, "fidelity"),
            Score.of(neighbour, model, "neighbour_fidelity", baseline=True),
            Score.of("Lookup table", model, "lookup_fidelity", baseline=True),
            Score.of("A constant action", model, "constant_fidelity", baseline=True),
        ],
        write,
        (0, 1),
    )
    hard = scoreboard(
        "Where it is hardest",
        f"Fidelity at the {wording.count(model['flip_points'], 'flip point')}, where the agent "
        f"changes its action, and in the {wording.share(model['novel_share'])} of test states "
        "that training never showed.",
        [
            Score.of("At flip points", model, "fidelity_flip"),
            Score.of(f"{neighbour} there", model, "neighbour_fidelity_flip", baseline=True),
            Score.of("In novel states", model, "fidelity_novel"),
            Score.of(f"{neighbour} there", model, "neighbour_fidelity_novel", baseline=True),
        ],
        write,
        (0, 1),
    )
    resemblance = scoreboard(
        "How alike they look",
        "Resemblance: a state's pixel distance from its prototype, relative to chance. Lower is "
        f"better. The isometry error is {wording.ratio(model['isometry_error'])}; 0 is best.",
        [
            Score.of("Prototypes", model, "resemblance"),
            Score.of("As many pixel medoids", model, "medoid_resemblance", baseline=True),
            Score("Any state of its action", 1.0, baseline=True),
        ],
        wording.ratio,
        (0, 1),
    )
    boards = [overall, hard, resemblance]
    if maps := model.get("maps"):
        boards.append(_map_board(maps))
    if model.get("return_mean") is not None:
        players = {"Agent": run.get("agent", {}), "Prototypes": model}
        boards.insert(0, return_board(players, run.get("search", {})))
    return boards


def _map_board(maps: Figures) -> Scoreboard:
    return scoreboard(
        "Whether it has the agent's reasons",
        "How often the agent changes its action when the 5% of pixels that a map marks are "
        f"blanked, in {wording.count(maps['states'], 'test state')}. Higher is better.",
        [
            Score.of("The model's map", maps, "model"),
            Score.of("The agent's own map", maps, "agent", baseline=True),
            Score.of("The busiest pixels", maps, "busiest", baseline=True),
            Score.of("Random patches", maps, "random", baseline=True),
        ],
        wording.share,
        (0, 1),
    )
