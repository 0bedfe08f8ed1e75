"""What the page shows of `protox compare`: one state, and two models' accounts of it."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from protox_ray.prototypes.explain.evidence import reasoning_in
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.verdict import Headline
from protox_ray.report.common.wording import NAME_LENGTH, WEIGHT_DECIMALS, shortened
from protox_ray.report.results import COMPARISON_DATA
from protox_ray.report.stored import Stored


@dataclass(frozen=True)
class Account:
    """One model's side. `nearest` is its most similar prototype, and `pictures` are of that."""

    name: str
    stored: Figures
    nearest: Figures
    pictures: Figures
    reasoning: dict[str, Any]


@dataclass(frozen=True)
class ComparisonSection:
    verdict: Headline
    where: Figures
    state: str
    accounts: list[Account]


def comparison_section(stored: Stored) -> ComparisonSection:
    comparison, drawn = stored.result["comparison"], stored.drawn(COMPARISON_DATA)
    models = comparison["models"]
    names = _short_names([model["model"] for model in models])
    accounts = [_account(*side) for side in zip(names, models, drawn["models"], strict=True)]
    first, second = (f"“{shortened(model['action_name'], NAME_LENGTH)}”" for model in models)
    choice = (
        f"both models choose {first}"
        if models[0]["action"] == models[1]["action"]
        else f"{names[0]} chooses {first} and {names[1]} chooses {second}"
    )
    sentence = f"At step {comparison['episode_step']} of episode {comparison['episode']}, {choice}."
    verdict = Headline(sentence, comparison_cautions(models))
    return ComparisonSection(verdict, comparison, drawn["state"], accounts)


def comparison_cautions(models: list[Figures]) -> list[str]:
    names = _short_names([model["model"] for model in models])
    guesses = [
        f"The state is far from every prototype of {name}, so its account is a guess."
        for name, model in zip(names, models, strict=True)
        if not model["familiar"]
    ]
    return [*guesses, "This is one state. Each model's own report says how often it is right."]


def _account(name: str, model: Figures, pictures: Figures) -> Account:
    shown = {**model, "prototypes": list(map(_as_shown, model["prototypes"]))}
    nearest = model["prototypes"][model["nearest"]]
    return Account(name, shown, nearest, pictures, reasoning_in(shown))


def _as_shown(prototype: Figures) -> Figures:
    weights = [round(weight, WEIGHT_DECIMALS) for weight in prototype["weights"]]
    return {**prototype, "similarity": round(prototype["similarity"], 5), "weights": weights}


def _short_names(folders: list[str]) -> list[str]:
    """Each folder by the last part of its path in which it differs from the other."""
    for parts in zip(*(reversed(PurePosixPath(folder).parts) for folder in folders), strict=False):
        if len(set(parts)) > 1:
            return [shortened(part, NAME_LENGTH) for part in parts]
    return ["Model 1", "Model 2"]
