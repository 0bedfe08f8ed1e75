"""The stage of `protox prototypes` in which a trained model learns from the agent itself."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from protox_ray.progress import Advance, bar
from protox_ray.prototypes.settings import TutoringSettings
from protox_ray.prototypes.tutoring.fresh import LONGEST_EPISODE, Answered, fresh_states
from protox_ray.prototypes.tutoring.tutor import Tutor
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.workspace import Workspace

if TYPE_CHECKING:
    from protox_ray.prototypes.encoder.embeddings import Embedder
    from protox_ray.prototypes.training import Trained

_FRESH_HASHES = "fresh.npy"
# Play and training take turns this many times: DAgger (Ross et al., 2011).
ROUNDS = 5


def tutoring_stage(
    workspace: Workspace,
    trained: "Trained",
    tutor: Tutor,
    settings: TutoringSettings,
    embed: "Embedder",
    of: Any,
) -> "Trained":
    """`of` is the fingerprint of the `trained` model."""
    from protox_ray.prototypes.model import CARD_FILE, PrototypeModel

    made_from = fingerprint(of=of, agent=identity(tutor.agent), settings=settings)
    stage = workspace.stage(workspace.root / "tune" / "tutored", made_from, derived=True)
    if not stage.is_done():
        stage.commit(_tutored_files(workspace, trained, tutor, settings))
    seen = np.load(io.BytesIO((stage.folder / _FRESH_HASHES).read()))
    model = PrototypeModel.load(stage.folder / CARD_FILE)
    return trained.with_model(model, seen, embed)


def _tutored_files(
    workspace: Workspace, trained: "Trained", tutor: Tutor, settings: TutoringSettings
) -> dict[str, bytes]:
    from protox_ray.prototypes.tutoring.training import Tutoring

    seed, steps, backend = workspace.job.seed, settings.agent_steps or 0, workspace.backend
    fresh = (settings.fresh_steps or 0) * tutor.plays
    # A round is no shorter than an episode, whose later states it would otherwise never meet.
    episode = min(LONGEST_EPISODE, trained.data.step.max() + 1)
    rounds = int(np.clip(fresh // episode, 1, min(ROUNDS, steps)))
    tutoring, sources = Tutoring(trained.model, steps, seed), [_demonstrated(trained, tutor)]
    with bar("Learning from the agent", steps) as advance:
        for number in range(rounds):
            if fresh:
                with backend.pool() as workers:
                    playing = (
                        tutor.agent,
                        tutoring.model,
                        tutor.parts,
                        fresh // rounds,
                        seed,
                        number,
                    )
                    sources.append(fresh_states(*playing, workers))
            train = partial(
                tutoring.train, sources, tutor.on_states, steps * (number + 1) // rounds
            )
            tutoring = backend.train(partial(_without_folders, train), [], advance, small=False)
    hashes = io.BytesIO()
    seen = [np.empty(0, np.int64), *(source.states.hashes() for source in sources[1:])]
    np.save(hashes, np.unique(np.concatenate(seen)))
    return tutoring.model.files() | {_FRESH_HASHES: hashes.getvalue()}


def _demonstrated(trained: "Trained", tutor: Tutor) -> Answered:
    """The training steps. An agent that can be asked gives the answers, since it has scores too."""
    data, rows = trained.data, trained.splits.train
    states = data.states().only(rows).compact()
    if tutor.on_states:
        return Answered.by(tutor.on_states, states)
    return Answered(states, data.action[rows], None if data.scores is None else data.scores[rows])


def _without_folders(train: Any, device: str, _: Sequence[Path], advance: Advance) -> Any:
    return train(device, advance)
