"""A diagnosis as `result.json` has it, and its causes in words."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from protox_ray.audits.diagnosis.faults import Fault, Kind
from protox_ray.formats import Record
from protox_ray.text import in_prose

# So many names are spelt out in a sentence.
NAMED = 4


class Cause(Record):
    """One reason why the agent fails here.

    Attributes:
        features: The features, the actions or the argument, by name.
        value: What here does: a factor, an offset or a constant, or a list with one for each name.
            For an order, the place in which each is found. For a delay, its steps. For a rate, how
            many of home's steps one step here lasts. For an argument, its value here.
        test: `undone` here, with the other causes undone too, or `made` at home.
        return_with, return_without: The mean returns of that test, with the fault and without.
        proved: Whether the 95% interval for their difference, `cost_ci95`, lies above 0.
        in_adapter: Whether `adapter.py` undoes it.
    """

    kind: Kind
    features: list[str]
    value: Any
    sentence: str
    test: Literal["undone", "made"] | None = None
    return_with: float | None = None
    return_without: float | None = None
    cost_ci95: float | None = None
    proved: bool = False
    in_adapter: bool = False

    @property
    def cost(self) -> float:
        return (self.return_without or 0) - (self.return_with or 0)


class Diagnosis(Record):
    """Every return is of test episodes, but for home's where that is a recording or absent.

    Attributes:
        home_return: Without a home, what the agent's file says that it earned in training.
        mended_return: Inside `adapter.py`. It is `return_mean` where that undoes nothing.
        standard: What it was held to: `home_return`, or else the mark of a solved task.
        is_wrong: Whether it has lost a tenth of its lead over random play. None if we can't tell.
        is_mended: Whether the adapter wins all but such a tenth back.
        finished: False if the steps ran out during the search.
    """

    home: Literal["environment", "recording"] | None
    home_return: float | None
    home_ci95: float | None
    return_mean: float
    return_ci95: float | None
    mended_return: float
    mended_ci95: float | None
    random_return: float
    standard: float | None
    episodes: int
    is_wrong: bool | None
    is_mended: bool
    finished: bool
    causes: list[Cause]


class Vocabulary(NamedTuple):
    """The user's names, and each argument that differs: its value here, and at home."""

    features: Sequence[str]
    actions: Sequence[str]
    arguments: Mapping[str, tuple[Any, Any]]

    def cause(self, fault: Fault) -> Cause:
        known = self.actions if fault.kind.startswith("action") else self.features
        names = [known[c] if isinstance(c, int) else c for c in fault.columns]
        value: Any = fault.size if len(set(fault.values)) == 1 else list(fault.values) or None
        if fault.kind.endswith("order"):
            value = list(fault.values)
        elif fault.kind == "argument":
            value = self.arguments[names[0]][0]
        sentence = self._sentence(fault, names, value, known)
        return Cause(kind=fault.kind, features=names, value=value, sentence=sentence)

    def _sentence(self, fault: Fault, names: list[str], value: Any, known: Sequence[str]) -> str:
        who, s = _listed(names), "s" * (len(names) == 1)
        if fault.kind == "action_scale" and len(names) == len(known):
            who, s = "Every action", "s"
        is_one, has = not isinstance(value, list), "has" if s else "have"
        match fault.kind:
            case "order" | "action_order":
                what = "features" if fault.kind == "order" else "actions"
                if len(names) == 2:
                    return f"The {what} {who} have changed places."
                example = f"{names[0]} is in the place of {known[value[0]]}"
                return f"{len(names)} {what} are in another order: for one, {example}."
            case "scale" | "action_scale" if value == -1:
                return f"{who} {has} the opposite sign."
            case "scale" if is_one:
                return f"{who} read{s} {value:g} times what the agent expects."
            case "action_scale" if is_one:
                return f"{who} {has} {value:g} times the effect that the agent expects."
            case "scale" | "action_scale":
                return f"{who} are in other units, each by its own factor."
            case "offset" if is_one:
                return f"{who} read{s} {abs(value):g} too {'high' if value > 0 else 'low'}."
            case "offset":
                return f"{who} are offset, each by its own amount."
            case "constant" if fault.is_dead:
                return f"{who} never change{s} here{f', and read{s} {value:g}' if is_one else ''}."
            case "constant":
                here = "reads otherwise" if s else "not all read the same"
                return f"{who} never changed where the agent learnt, and {here} here."
            case "delay":
                return f"Actions or observations come {value} step{'s' * (value > 1)} late."
            case "rate" if value > 1:
                return f"The control rate is too low: a step here lasts {value} of home's."
            case "rate":
                return f"The control rate is too high: {1 / value:.0f} steps here make one at home."
            case "argument":
                here, home = ("unset" if v is None else repr(v) for v in self.arguments[who])
                return f"The argument {who} is {here} here, and {home} at home."
        if not names:
            return "No mistake in the wiring explains it, so the task or its dynamics differ."
        return f"The dynamics differ, as no wiring explains: {who} respond{s} otherwise to actions."


def _listed(names: Sequence[str]) -> str:
    if len(names) > NAMED:
        names = [*names[: NAMED - 1], f"{len(names) - NAMED + 1} more"]
    return in_prose(names)
