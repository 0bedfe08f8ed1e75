"""The stage of `protox prototypes` in which a trained model learns from the agent itself."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from protox_ray.progress import Advance, bar
from protox_ray.prototypes.settings import TutoringSettings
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
    from protox_ray.prototypes.tutoring.dagger import dagger

    backend, seed = workspace.backend, workspace.job.seed
    with bar("Learning from the agent", settings.agent_steps or 0) as advance:

        def on_a_device(train: Callable[[str, Advance], Any]) -> Any:
            return backend.train(
                lambda device, _, step: train(device, step), [], advance, small=False
            )

        model, seen = dagger(trained, tutor, settings, seed, backend.pool, on_a_device)
    hashes = io.BytesIO()
    np.save(hashes, seen)
    return model.files() | {_FRESH_HASHES: hashes.getvalue()}
