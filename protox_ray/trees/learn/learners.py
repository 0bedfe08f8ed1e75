"""The table of learners. A new one is a subclass of `Learner`, and a row here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.spaces import Feature
from protox_ray.errors import ProtoxError, suggest
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.constant import Cart, Opct, Sparse
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.linear.learner import Linear
from protox_ray.trees.settings import TreeSettings

# By the settings `learner` and `leaves`.
LEARNERS: dict[tuple[str, str], type[Learner]] = {
    ("sparse", "constant"): Sparse,
    ("sparse", "linear"): Linear,
    ("opct", "constant"): Opct,
    ("cart", "constant"): Cart,
}


def learner_for(features: Sequence[Feature], actions: Actions, settings: TreeSettings) -> Learner:
    """The one that the settings ask for, or a refusal."""
    name, kinds = settings.learner, [kind for name, kind in LEARNERS if name == settings.learner]
    if not kinds:
        raise ProtoxError(f"There is no learner {name!r}. {suggest(name, dict(LEARNERS.keys()))}")
    if settings.leaves == "auto":
        constant, linear = (settings.replace(leaves=kind) for kind in ("constant", "linear"))
        if actions.discrete or "linear" not in kinds:
            return learner_for(features, actions, constant)
        fallback = learner_for(features, actions, linear)
        if settings.depth == 0:
            return fallback
        return replace(learner_for(features, actions, constant), fallback=fallback)
    if settings.leaves not in kinds:
        raise ProtoxError(f"The {name} learner makes {kinds[0]} leaves only.")
    if "max_depth" in settings.given and (settings.depth or 0) > settings.max_depth:
        raise ProtoxError(f"The depth {settings.depth} is over max_depth={settings.max_depth}.")
    kind, permitted = LEARNERS[name, settings.leaves], AllowedFeatures.of(features, settings)
    permitted = replace(permitted, max_terms=settings.max_terms or kind.usual_terms)
    learner = kind(actions, permitted, settings)
    learner.check()
    if not settings.has_room_for(least := int(np.prod(actions.shape))):
        raise ProtoxError(
            f"--max-parameters {settings.max_parameters} is too few: one leaf takes {least}."
        )
    return learner
