"""The stage of `protox prototypes` in which a trained model learns from the agent itself."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from protox_ray.progress import Advance, bar
from protox_ray.prototypes.settings import TutoringSettings
from protox_ray.prototypes.tutoring.fresh import Answered, fresh_states
from protox_ray.prototypes.tutoring.tutor import Tutor
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.workspace import Workspace

if TYPE_CHECKING:
    from protox_ray.prototypes.encoder.embeddings import Embedder
    from protox_ray.prototypes.training import Trained

_FRESH_HASHES = "fresh.npy"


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
    from protox_ray.prototypes.tutoring.training import tutored

    seed, steps, seen = workspace.job.seed, settings.agent_steps or 0, np.empty(0, np.int64)
    sources = [_demonstrated(trained, tutor)]
    if tutor.plays and settings.fresh_steps:
        with (
            workspace.backend.pool() as workers,
            bar("Playing for fresh states", settings.fresh_steps) as advance,
        ):
            playing = tutor.agent, trained.model, settings.fresh_steps, seed
            sources.append(fresh_states(*playing, workers, advance))
        seen = np.unique(sources[-1].states.hashes())
    train = partial(tutored, trained.model, sources, tutor.on_stacks, steps, seed)
    with bar("Learning from the agent", steps) as advance:
        files = workspace.backend.train(partial(_files_of, train), [], advance, small=False)
    hashes = io.BytesIO()
    np.save(hashes, seen)
    return files | {_FRESH_HASHES: hashes.getvalue()}


def _demonstrated(trained: "Trained", tutor: Tutor) -> Answered:
    """The training steps. An agent that can be asked gives the answers, since it has scores too."""
    data, rows = trained.data, trained.splits.train
    states = data.pictures().only(rows).compact()
    if tutor.on_stacks:
        return Answered.by(tutor.on_stacks, states)
    return Answered(states, data.action[rows], None if data.scores is None else data.scores[rows])


def _files_of(train: Any, device: str, _: Sequence[Path], advance: Advance) -> dict[str, bytes]:
    return train(device, advance).files()
