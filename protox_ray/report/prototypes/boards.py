"""A prototype model's figures, beside their baselines."""

from protox_ray.formats import Returns
from protox_ray.prototypes.measure.records import Maps, PlayedModel, PrototypeFigures
from protox_ray.report.common import wording
from protox_ray.report.common.scores import Score, Scoreboard, match_note, return_board, scoreboard


def prototype_boards(
    model: PrototypeFigures, agent: Returns | None, random: float | None
) -> list[Scoreboard]:
    """The returns of the `agent` and of `random` play are given where they were measured."""
    neighbour, discrete = "Nearest training state", model.discrete
    write = wording.share if discrete else wording.ratio
    meaning = (
        "the share of test states in which it takes the agent's action"
        if discrete
        else "R² against the agent's actions in test states"
    )
    overall = scoreboard(
        "How often it agrees" if discrete else "How closely it follows",
        f"Fidelity: {meaning}. There are "
        f"{model.test_steps:,}, from {wording.count(model.test_episodes, 'episode')}.",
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
        f"Fidelity at the {wording.count(model.flip_points, 'flip point')}, where the agent "
        f"changes its action, and in the {wording.share(model.novel_share)} of test states "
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
        f"better. The isometry error is {wording.ratio(model.isometry_error)}; 0 is best.",
        [
            Score.of("Prototypes", model, "resemblance"),
            Score.of("As many pixel medoids", model, "medoid_resemblance", baseline=True),
            Score("Any state of its action", 1.0, baseline=True),
        ],
        wording.ratio,
        (0, 1),
    )
    boards = [overall, resemblance, hard]
    if maps := model.maps:
        boards.append(_map_board(maps))
    if played := model.returns:
        note = ""
        if agent and isinstance(played, PlayedModel):
            random, note = (
                played.random_return,
                match_note("the model", played, agent, played.epsilon),
            )
        boards.insert(0, return_board({"Agent": agent, "Prototypes": played}, random, note))
    return boards


def _map_board(maps: Maps) -> Scoreboard:
    least, *more = (f"{100 * share:.3g}%" for share in maps.blanked)
    how_many = f"from {least} to {more[-1]} of them, on average" if more else f"{least} of them"
    return scoreboard(
        "Whether it has the agent's reasons",
        "How often the agent changes its action when the pixels that a map rates highest are "
        f"blanked ({how_many}), in {wording.count(maps.states, 'test state')}. Higher is better.",
        [
            Score.of("The model's map", maps, "model"),
            Score.of("The agent's own map", maps, "agent", baseline=True),
            Score.of("The busiest pixels", maps, "busiest", baseline=True),
            Score.of("Random patches", maps, "random", baseline=True),
        ],
        wording.share,
        (0, 1),
    )
