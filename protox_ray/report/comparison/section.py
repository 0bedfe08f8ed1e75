"""What the page shows of `protox compare`: one state, and two models' accounts of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from protox_ray.prototypes.explain.evidence import reasoning_in
from protox_ray.report.common.pictures import Layout, outline
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import NAME_LENGTH, WEIGHT_DECIMALS, shortened
from protox_ray.report.prototypes.reasons import reasons
from protox_ray.report.results import COMPARISON_DATA
from protox_ray.report.section import Section


@dataclass(frozen=True)
class Account:
    """One model's side. `nearest` is its most similar prototype, and `pictures` are of that."""

    name: str
    stored: Figures
    nearest: Figures
    pictures: Figures
    reasoning: dict[str, Any]

    @property
    def layout(self) -> Layout:
        return Layout.of(self.pictures["state"], self.pictures)

    def outline(self, who: str) -> str:
        return outline(self.pictures.get("maps", {}).get(who, ()))

    def sentences(self) -> Iterator[str]:
        return reasons(self.stored)


class ComparisonSection(Section):
    title = "Comparison"
    about = (
        "shows what two models make of one state. Each explains an agent by prototypes, which are "
        "real situations that account for its actions"
    )
    assets = ("style.css",)

    @cached_property
    def models(self) -> list[Figures]:
        return list(self.result["comparison"]["models"])

    @cached_property
    def names(self) -> list[str]:
        return _short_names([model["model"] for model in self.models])

    def headline(self) -> str:
        where, models, names = self.result["comparison"], self.models, self.names
        first, second = (f"“{shortened(model['action_name'], NAME_LENGTH)}”" for model in models)
        choice = (
            f"both models choose {first}"
            if models[0]["action"] == models[1]["action"]
            else f"{names[0]} chooses {first} and {names[1]} chooses {second}"
        )
        return f"At step {where['episode_step']} of episode {where['episode']}, {choice}."

    def cautions(self) -> Iterator[str]:
        for name, model in zip(self.names, self.models, strict=True):
            if not model["familiar"]:
                yield f"The state is far from every prototype of {name}, so its account is a guess."
        yield "This is one state. Each model's own report says how often it is right."

    def summary(self) -> Iterator[str]:
        for model in self.models:
            nearest = f"nearest to prototype {model['nearest']}"
            yield f"{model['model']}: {model['action_name']}, {nearest}"
            yield from (f"  {sentence}" for sentence in reasons(model))

    def view(self) -> dict[str, Any]:
        drawn = self.stored.drawn(COMPARISON_DATA)
        sides = zip(self.names, self.models, drawn["models"], strict=True)
        # An earlier release stored one picture of the state for both models.
        accounts = [_account(name, model, drawn | own) for name, model, own in sides]
        return {"where": self.result["comparison"], "accounts": accounts}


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
