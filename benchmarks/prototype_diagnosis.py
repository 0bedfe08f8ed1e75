"""Figure 8 of the ProtoX paper: a Mario agent that never jumps, beside the good one.

Both models explain the bad agent's test states in which the good agent would jump. Each importance
map is summed up by how much of it lies in the sky, which is where the paper finds the bad agent's.
"""

import numpy as np
from matplotlib.figure import Figure
from onnxruntime import InferenceSession

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, JUMPS, NEVER_JUMPS, demonstrations, onnx_path
from benchmarks.prototype_study import fit, run_folder
from benchmarks.subjects import DOCS, RESULTS
from protox_ray.data.splits import split_for_learning
from protox_ray.loading.models import load_model
from protox_ray.prototypes.importance import highlighted, importance_map
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.storage import Location

GAME = "mario-1-1"
LEDGER = Ledger(RESULTS / "prototype_diagnosis.csv", ("agent", "mask"))
PICTURE = DOCS / "images" / "diagnosis.png"
# A game of 30 steps needs little training.
BRIEFLY = {"encoder_steps": 300, "max_prototypes": 8, "workers": 0}
# The last steps of an episode, in which the Goomba is in reach.
APPROACH = 8
# A pixel this near the frame's commonest grey level is sky.
SKY_TOLERANCE = 2


def sky(frame: np.ndarray) -> np.ndarray:
    return abs(frame.astype(int) - np.bincount(frame.ravel()).argmax()) <= SKY_TOLERANCE


def summary(model: PrototypeModel, states: np.ndarray, black: bool) -> dict[str, float]:
    similar = model.similarities(states)
    marked, everywhere = [], []
    for state, nearest in zip(states, similar.argmax(axis=1), strict=True):
        is_sky = sky(model.frames[nearest, -1])
        marked.append(is_sky[importance_map(model, nearest, state, black) > 0].mean())
        everywhere.append(is_sky.mean())
    return {
        "states": len(states),
        "jumps": float(np.isin(model.act(states), JUMPS).mean()),
        "familiar": float(np.mean(similar.max(axis=1) >= model.card.familiar_similarity)),
        "sky_in_map": float(np.mean(marked)),
        "sky_in_frame": float(np.mean(everywhere)),
    }


def draw(models: dict[str, PrototypeModel], state: np.ndarray, names: tuple[str, ...]) -> None:
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    first, *others = figure.subplots(1, 3)
    first.imshow(state[-1], cmap="gray", vmin=0, vmax=255)
    first.set(title="The state")
    for axes, (agent, model) in zip(others, models.items(), strict=True):
        nearest = int(model.similarities(state[None]).argmax())
        shown = highlighted(model.frames[nearest, -1], importance_map(model, nearest, state))
        axes.imshow(shown.astype(np.uint8))
        axes.set(title=f"Nearest prototype, {agent} agent\n{names[model.act(state[None])[0]]}")
    for axes in figure.axes:
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=90)


def main() -> None:
    recording, good = demonstrations(GAME, NEVER_JUMPS, FULL), ("small", GAME, "supervised")
    bad = protox_ray.fit_prototypes(
        recording, out=run_folder((NEVER_JUMPS, GAME, "supervised")), **BRIEFLY
    )
    fit(good)
    models = {
        "bad": load_model(Location.of(bad.folder)),
        "good": load_model(Location.of(run_folder(good))),
    }
    data = protox_ray.load_trajectories(recording)
    rows = split_for_learning(data).test
    left = np.searchsorted(data.episode, data.episode[rows], "right") - rows
    states = np.unique(data.pixels[rows[left <= APPROACH]], axis=0)
    (logits,) = InferenceSession(onnx_path(GAME)).run(None, {"frames": states})
    states = states[np.isin(logits.argmax(axis=1), JUMPS)]
    for agent, mask in LEDGER.missing([(a, m) for a in models for m in ("background", "black")]):
        LEDGER.add((agent, mask), **summary(models[agent], states, black=mask == "black"))
    draw(models, states[len(states) // 2], data.actions.names)


if __name__ == "__main__":
    main()
