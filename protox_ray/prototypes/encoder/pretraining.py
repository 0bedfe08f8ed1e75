"""Pre-training the encoder as a siamese VAE (Section 3.1)."""

import math
from collections.abc import Iterator

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.data.states import StoredStates
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder.encoder import Encoder, upgraded
from protox_ray.prototypes.encoder.networks import grid_of, patch_side
from protox_ray.prototypes.encoder.quadruplets import QuadrupletSampler
from protox_ray.prototypes.encoder.scores import EncoderScorer
from protox_ray.prototypes.encoder.soft_labels import soft_labels
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.seeds import Purpose, generator
from protox_ray.workers import Report

REPORTS = 5
SAMPLE = 2000
TERM_WEIGHTS = {"reconstruction": 1.0, "divergence": 0.01, "action": 1.0, "amounts": 1.0}
# A rare state can get a huge log-variance. Its exponential would overflow, or give one gradient so
# large that Adam stands still for the rest of training.
MAX_LOG_VARIANCE = 4.0


class SiameseVAE(nn.Module):
    """The encoder with the parts that only pre-training needs.

    Attributes:
        amounts: The parts of a continuous action, which the mean's first dimensions learn to be.
    """

    def __init__(
        self, settings: EncoderSettings, parts: Parts, action_count: int, amounts: int = 0
    ) -> None:
        super().__init__()
        self.encoder = Encoder(settings, parts)
        code = self.encoder.mean.out_features
        self.log_variance = nn.Linear(self.encoder.feature_width, code)
        nn.init.constant_(self.log_variance.bias, -4.0)
        self._drawn = [camera.shape[0] * math.prod(grid_of(camera)) for camera in parts.cameras]
        # With no action head, nothing else would make the embedding hold the numbers.
        self._drawn += (
            [len(parts.numbers)] if settings.recipe != "supervised" and parts.numbers else []
        )
        self.decoder = nn.Sequential(
            nn.Linear(code, 128), nn.ReLU(inplace=True), nn.Linear(128, sum(self._drawn))
        )
        self.action = nn.Linear(code, action_count)
        # On the features: scores in the embedding would spread out each action's states, and then
        # a few prototypes could no longer tell the actions apart.
        self.scores = nn.Linear(self.encoder.feature_width, action_count)
        self.amounts = amounts

    @classmethod
    def for_steps(cls, settings: EncoderSettings, steps: LabelledSteps) -> "SiameseVAE":
        amounts = 0 if steps.amounts is None else steps.outputs
        return cls(settings, steps.states.parts, steps.action_count, amounts)

    def terms(
        self, states: States, labels: Tensor, quadruplets: Tensor, answers: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The loss terms for some states, given positions (4, quadruplets) among them.

        Args:
            answers: What is known beyond the labels: soft labels, or else the amounts.
        """
        settings = self.encoder.settings
        standardised = self.encoder.standardise(states)
        feature_map, features = self.encoder.stages(standardised)
        mean = self.encoder.mean(features)
        log_variance = self.log_variance(features).clamp(max=MAX_LOG_VARIANCE)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        embedding = mean
        if settings.embedding == "map":  # scaled so that the margins mean what they do for a code
            embedding = feature_map * math.sqrt(mean.shape[1] / feature_map.shape[1])
        anchor, positive, near, far = embedding[quadruplets]
        margins = settings.margin_near, settings.margin_far
        terms = {
            "reconstruction": self._reconstruction_error(code, standardised),
            "divergence": losses.divergence(mean, log_variance),
            "quadruplet": losses.quadruplet(anchor, positive, near, far, *margins).sum()
            / max(1, len(anchor)),
        }
        if settings.recipe == "supervised":
            terms["action"] = F.cross_entropy(self.action(code), labels, label_smoothing=0.05)
            if answers is not None and self.amounts:
                terms["amounts"] = losses.squared_error(mean[:, : self.amounts], answers)
            elif answers is not None:
                terms["soft_labels"] = F.cross_entropy(self.scores(features), answers)
        return terms

    def _reconstruction_error(self, code: Tensor, standardised: list[Tensor]) -> Tensor:
        """Each part counts alike, whatever its size."""
        cameras, drawn = self.encoder.cameras, self.decoder(code).split(self._drawn, dim=1)
        wanted = [camera.shrunk(part) for camera, part in zip(cameras, standardised, strict=False)]
        wanted += standardised[len(cameras) : len(drawn)]
        return torch.stack(list(map(F.mse_loss, drawn, wanted))).mean()

    def calibrate(self, sample: StoredStates, appearance: float) -> None:
        settings = self.encoder.settings
        embedded = settings.recipe == "supervised" and settings.embedding == "mean"
        self.encoder.eval().calibrate(sample, appearance, self.amounts if embedded else 0)

    @torch.no_grad()
    def reconstruct(self, states: States) -> np.ndarray:
        """What the decoder makes of the first camera's newest frame: uint8 planes."""
        encoder, first = self.encoder.eval(), self.encoder.cameras[0]
        drawn = self.decoder(encoder.mean(encoder.stages(encoder.standardise(states))[1]))
        camera, planes = first.camera, drawn[:, : self._drawn[0]]
        newest = planes.unflatten(1, (-1, *grid_of(camera)))[:, -camera.colours :]
        full = F.interpolate(newest, scale_factor=patch_side(camera), mode="bilinear")
        frames = full[..., : camera.height, : camera.width] * first.contrast + first.mean_frame
        return frames.clamp(0, 255).byte().numpy()


def load_vae(checkpoint: bytes, settings: EncoderSettings, steps: LabelledSteps) -> SiameseVAE:
    vae = SiameseVAE.for_steps(settings, steps)
    vae.load_state_dict(checkpoints.under("vae", upgraded(safetensors.torch.load(checkpoint))))
    return vae.eval()


def pretrain(
    data: Demonstrations, settings: EncoderSettings, seed: int, device: str, resume: bytes | None
) -> Iterator[Report]:
    """Train, reporting a few times. Going on from a report gives the same as never stopping."""
    train = data.train
    sample = train.states.only(train.sample_rows(SAMPLE))
    torch.manual_seed(seed)
    vae = SiameseVAE.for_steps(settings, train).to(device)
    vae.encoder.observe(sample)
    optimiser = torch.optim.AdamW(vae.parameters(), weight_decay=0.05, fused=True)
    done = 0
    if resume:
        tensors = upgraded(safetensors.torch.load(resume))
        vae.load_state_dict(checkpoints.under("vae", tensors))
        checkpoints.restore_optimiser(optimiser, checkpoints.under("optimiser", tensors))
        done = int(tensors["steps"])
    sampler, scorer = QuadrupletSampler(train, settings.window), EncoderScorer(data)
    answers = train.amounts if train.scores is None else soft_labels(train.scores)
    weights = TERM_WEIGHTS | {
        "quadruplet": settings.quadruplet_weight,
        "soft_labels": settings.soft_labels,
    }
    stops = sorted(
        {math.ceil(settings.encoder_steps * (part + 1) / REPORTS) for part in range(REPORTS)}
    )
    if not settings.encoder_steps:
        _gather_batch_statistics(vae.encoder, sample)
    for stop in (stop for stop in stops if stop > done or not resume):
        rng = generator(seed, Purpose.FIT, done)
        torch.manual_seed(int(rng.integers(2**31)))
        vae.train()
        history = []
        for step in range(done, stop):
            rows = sampler.batch(rng)
            batch = [train.labels[rows], sampler.mine(rows, rng)]
            batch += [] if answers is None else [answers[rows]]
            known = (torch.as_tensor(part, device=device) for part in batch)
            terms = vae.terms(train.states[rows], *known)
            optimiser.param_groups[0]["lr"] = settings.learning_rate * warm_cosine(
                step, settings.encoder_steps
            )
            optimiser.zero_grad()
            torch.stack([weights[name] * term for name, term in terms.items()]).sum().backward()
            optimiser.step()
            history.append({name: term.detach() for name, term in terms.items()})
        done = stop
        metrics = checkpoints.mean_losses(history) | {"steps": done}
        vae.calibrate(sample, appearance=1.0)
        metrics |= scorer.score(vae.encoder)
        vae.calibrate(sample, metrics["appearance_spread"])
        tensors = checkpoints.prefixed("vae", vae.state_dict()) | {"steps": torch.tensor(done)}
        tensors |= checkpoints.prefixed("optimiser", checkpoints.optimiser_tensors(optimiser))
        yield Report(metrics, checkpoints.dump_tensors(tensors), last=stop == stops[-1])


@torch.no_grad()
def _gather_batch_statistics(encoder: Encoder, sample: StoredStates) -> None:
    """An untrained network still needs them, and training is what would have gathered them."""
    batches = torch.randperm(len(sample)).tensor_split(max(1, len(sample) // 128))
    torch.optim.swa_utils.update_bn((sample[rows.numpy()] for rows in batches), encoder)


def warm_cosine(step: int, steps: int) -> float:
    """A short warm-up, then a cosine down to zero."""
    return min(1, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
