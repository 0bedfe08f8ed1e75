"""What the isometry penalty costs on repeating Pong, with and without pre-training.

The encoder's map is cut to 768 principal components: the penalty's cost is cubic in the width.
"""

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, demonstrations
from benchmarks.prototype_study import PAPER_PROTOTYPES
from benchmarks.subjects import RESULTS
from protox_ray.data.splits import split_for_learning
from protox_ray.distributed.backend import Backend, Compute, local_device
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder.embeddings import Embedder
from protox_ray.prototypes.encoder.pretraining import load_vae, pretrain
from protox_ray.prototypes.layers.fitting import Embedded, fit_layers, load_layers
from protox_ray.prototypes.model import similarities
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings

LEDGER = Ledger(RESULTS / "prototype_isometry.csv", ("encoder_steps", "penalty"))
ENCODER = EncoderSettings(recipe="paper", embedding="map", dimensions=768)
ENCODER_STEPS = (0, ENCODER.encoder_steps)
PENALTIES = (0.0, 1e-6, 1e-4, 1e-2, LayerSettings().isometry)


def main() -> None:
    data = protox_ray.load_trajectories(demonstrations("pong", "repeating", FULL))
    splits, device = split_for_learning(data), local_device(Compute())
    train, select, test = (
        LabelledSteps.of(data, rows, splits) for rows in (splits.train, splits.select, splits.test)
    )
    shown = Demonstrations(train.compact(), select.compact())
    for steps in ENCODER_STEPS:
        if not (cells := LEDGER.missing([(steps, penalty) for penalty in PENALTIES])):
            continue
        settings = ENCODER.replace(encoder_steps=steps)
        *_, last = pretrain(shown, settings, 0, device, None)
        encoder = load_vae(last.checkpoint, settings, train).encoder
        embeddings = Embedder(Backend(Compute()).embed, device)(encoder, data)
        embedded = Embedded(shown, embeddings[splits.train], embeddings[splits.select])
        for _, penalty in cells:
            layers = LayerSettings(isometry=penalty, max_prototypes=PAPER_PROTOTYPES["pong"])
            *_, last = fit_layers(embedded, layers, 0, device, None)
            fitted = load_layers(last.checkpoint)
            evidence = (
                similarities(fitted, embeddings[splits.test]) @ fitted.weights.detach().numpy()
            )
            LEDGER.add(
                (steps, str(penalty)),
                fidelity=float(np.mean(evidence.argmax(axis=1) == test.labels)),
                **{key: last.metrics[key] for key in ("isometry_error", "resemblance")},
            )


if __name__ == "__main__":
    main()
