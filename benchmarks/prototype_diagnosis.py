"""A diagnosis with a known answer: three Pong agents, of which two go by a planted shortcut.

One follows the ball. A small mark is drawn on every frame to show what that one does, and the
second reads only the mark: their demonstrations are the very same. The third reads the score. A
model points at the true cause if its map is strongest within six pixels of it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH, SHARED
from protox_ray.data.splits import split_for_learning
from protox_ray.loading.models import load_model
from protox_ray.prototypes.explain.montage import Montage
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.storage import Location

LEDGER = Ledger(RESULTS / "prototype_diagnosis.csv", ("agent",))
PICTURE = SCRATCH / "diagnosis.png"
FOLDER = SCRATCH / "prototypes" / "diagnosis"
STAY, UP, DOWN = range(3)
LIT = 120
FIELD, PADDLE, SCORE = np.s_[15:76, 12:72], np.s_[15:76, 73:76], np.s_[:10, 48:76]
MARKS = {UP: np.s_[3:6, 2:5], DOWN: np.s_[3:6, 7:10]}
TESTED_STATES, NEAR = 300, 6


def _lit(frame: np.ndarray, *places: tuple[slice, slice]) -> np.ndarray:
    lit = np.zeros(frame.shape, bool)
    for place in places:
        lit[place] = frame[place] > LIT
    return lit


def follow_the_ball(frame: np.ndarray) -> int:
    ball, paddle = (np.nonzero(frame[place] > LIT)[0] for place in (FIELD, PADDLE))
    gap = ball.mean() - paddle.mean() if len(ball) and len(paddle) else 0
    return UP if gap < -3 else DOWN if gap > 3 else STAY


def read_the_mark(frame: np.ndarray) -> int:
    return next((action for action, place in MARKS.items() if frame[place].min() > 240), STAY)


def read_the_score(frame: np.ndarray) -> int:
    """By how many pixels its own score lights, so that a 1, an 8 and an 18 each have an action."""
    return int(np.digitize(np.count_nonzero(frame[SCORE] > LIT), (25, 45)))


class Planted(NamedTuple):
    """An agent of the newest frame, and where in that frame its reasons lie."""

    choose: Callable[[np.ndarray], int]
    places: tuple[tuple[slice, slice], ...]

    def __call__(self, state: np.ndarray) -> int:
        return self.choose(state[-1])


AGENTS = {
    "ball": Planted(follow_the_ball, (FIELD, PADDLE)),
    "mark": Planted(read_the_mark, tuple(MARKS.values())),
    "score": Planted(read_the_score, (SCORE,)),
}


def demonstrations(name: str) -> Path:
    file = FOLDER / f"{name}.npz"
    if not file.exists():
        arrays = dict(np.load(SHARED / "demos" / "pong.npz"))
        for frame in arrays["observations"]:
            if place := MARKS.get(follow_the_ball(frame)):
                frame[place] = 255
        actions = list(map(AGENTS[name].choose, arrays["observations"]))
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(file, **arrays | {"actions": actions})
    return file


def model_of(name: str) -> tuple[PrototypeModel, float]:
    result = protox_ray.fit_prototypes(
        {"source": demonstrations(name), "action_names": ["stay", "up", "down"]},
        agent=AGENTS[name].__call__,
        out=FOLDER / name,
        workers=0,
    )
    return load_model(Location.of(result.folder)), result["prototypes"]["fidelity"]


def telling_states(name: str, model: PrototypeModel) -> np.ndarray:
    """Test states in which the cause matters: with it blanked, the agent does something else."""
    agent, data = AGENTS[name], protox_ray.load_trajectories(demonstrations(name))
    rows = np.random.default_rng(0).permutation(split_for_learning(data).test)
    states = data.states()[rows].pictures[0]
    (background,) = model.background.pictures[0]
    blanked = (np.where(_lit(s[-1], *agent.places), background, s) for s in states)
    matters = [agent(s) != agent(b) for s, b in zip(states, blanked, strict=True)]
    return states[matters][:TESTED_STATES]


def points_at_cause(model: PrototypeModel, agent: Planted, state: np.ndarray) -> bool:
    """`looks_at` is what `protox compare` prints for each model."""
    place = model.explain(model.parts.states(state[None]))["looks_at"]
    cause = np.argwhere(_lit(state[-1], *agent.places))
    return bool(place and abs(cause - (place["y"], place["x"])).max(axis=1).min() <= NEAR)


def measure(name: str) -> None:
    model, fidelity = model_of(name)
    states = telling_states(name, model)
    hits = [points_at_cause(model, AGENTS[name], state) for state in states]
    LEDGER.add((name,), fidelity=fidelity, states=len(states), right=float(np.mean(hits)))


def draw() -> None:
    models = {name: model_of(name)[0] for name in AGENTS}
    state = telling_states("ball", models["ball"])[0]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (name, model) in zip(figure.subplots(1, 3), models.items(), strict=True):
        maps = model.attribution.maps(model, model.parts.states(state[None]))
        axes.imshow(Montage(model.parts).outlined(state[-1], maps))
        axes.set(title=f"The agent that goes by the {name}")
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=90)


def main() -> None:
    if cells := LEDGER.missing([(name,) for name in AGENTS]):
        for cell in cells:
            measure(*cell)
        draw()


if __name__ == "__main__":
    main()
