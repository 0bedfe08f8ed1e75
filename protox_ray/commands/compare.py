"""`protox compare`: two prototype models' explanations of one state, side by side (Figure 8)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protox_ray.commands.report import ensure_report
from protox_ray.data.matching import check_numbering, locate
from protox_ray.data.recording.pictures import data_uri
from protox_ray.errors import ProtoxError
from protox_ray.loading.demonstrations import load_for
from protox_ray.loading.models import load_model
from protox_ray.loading.tutors import agents_map
from protox_ray.prototypes.explain.importance import importance_maps
from protox_ray.prototypes.explain.montage import Montage
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.report.results import COMPARISON_DATA, REPORT_FORMAT
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, claim, default_place
from protox_ray.storage import Location


def compare(
    first: Place,
    second: Place,
    data: Any,
    step: int,
    *,
    agents: Sequence[Any] = (),
    env: Any = None,
    out: Place | None = None,
) -> Result:
    """For each model: its action, the pixels that this rests on, and its most similar prototype.

    Args:
        agents: The two agents that the models explain, in their order, to show their own maps too.
        env: The agents' environment. Unset, they take the stored stack of frames.
    """
    if not isinstance(agents, list | tuple) or len(agents) not in (0, 2) or (env and not agents):
        raise ProtoxError("Give --agent twice, once for each model in their order, or not at all.")
    places = [Location.of(first), Location.of(second)]
    models = [_prototype_model(place) for place in places]
    check_numbering(models[1].actions, models[0].actions, str(places[1]), str(places[0]))
    other_game = None
    if len(models[0].actions) != len(models[1].actions):
        other_game = (
            f"One model has {models[0].actions} and the other has {models[1].actions}. "
            "Check that they explain agents of one game."
        )
    steps, row = load_for(models[0], data), np.array([step])
    where = locate(steps, step, models[0].actions)
    explanations, pictures = [], []
    for place, model, agent in zip(places, models, agents or (None, None), strict=True):
        state, montage = model.states_in(steps)[row], Montage(model.parts)
        nearest = int(model.similarities(state).argmax())
        why = model.explain(state) | ({} if agent is None else agents_map(model, state, agent, env))
        explanations.append({"model": str(place), "nearest": nearest} | why)
        frame, alike = (
            montage.picture(model.states[nearest]),
            importance_maps(model, nearest, state),
        )
        maps = {"model": why["importance"], "agent": why.get("agent_importance")}
        pictures.append(
            {
                "state": data_uri(montage.pictures(steps, row)(step)),
                "layout": montage.layout(),
                "prototype": data_uri(frame),
                "importance": data_uri(montage.outlined(frame, alike)),
                "maps": {who: montage.cells(_by_camera(m)) for who, m in maps.items() if m},
            }
        )
    drawn = {"models": pictures}
    root = (
        Location.of(out)
        if out
        else default_place("compare", steps.source, steps, step, *map(str, places))
    )
    with claim(root, "compare", Job(workers=0), None):
        result = result_file(
            {"comparison": where | {"models": explanations}},
            inputs=[steps, other_game],
            data=steps.source,
            step=step,
        )
        Stage(root, "comparison").commit(result | {COMPARISON_DATA: REPORT_FORMAT.dumps(drawn)})
        ensure_report(root)
    return Result(root)


def _by_camera(importance: Any) -> list[np.ndarray]:
    """An explanation names its maps only where there are several."""
    return list(
        map(np.array, importance.values() if isinstance(importance, dict) else [importance])
    )


def _prototype_model(place: Location) -> PrototypeModel:
    model = load_model(place)
    if not isinstance(model, PrototypeModel):
        raise ProtoxError(f"{place} is a tree. Compare trees with `protox explain` on each.")
    return model
