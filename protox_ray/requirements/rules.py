"""Rules: what is asked of each episode, and of how many."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, cast

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from protox_ray.errors import ProtoxError, suggest
from protox_ray.requirements.conditions import Condition, check_condition
from protox_ray.requirements.formulas import And, Comparison, Reading
from protox_ray.requirements.meaning import formula_of
from protox_ray.requirements.names import Names
from protox_ray.requirements.steps import Steps
from protox_ray.requirements.syntax import Name, Syntax, parse, reading, without_comment

Kind = Literal["never", "always", "eventually", "mean"]

_KINDS = ("never", "always", "eventually", "mean")
_FORM = re.compile(
    rf"(?:(?P<kind>{'|'.join(_KINDS)})\b)?(?P<condition>.*?)"
    r"(?:\bin\s+(?P<share>[-+]?[0-9]*\.?[0-9]+)\s*%)?",
    re.DOTALL | re.IGNORECASE,
)


@dataclass(frozen=True)
class Rule:
    """A user's rule. One on the return alone is of the kind `always`: only an ending knows that.

    Attributes:
        share: The least share of episodes that must keep it. None asks it of every one.
    """

    text: str
    kind: Kind
    condition: Condition
    share: float | None = None

    def __str__(self) -> str:
        return self.text

    @cached_property
    def event(self) -> Condition:
        """What decides an episode. It keeps an `eventually`, and breaks any other rule."""
        return self.condition if self.kind in ("never", "eventually") else self.condition.negated()

    def decides(self, steps: Steps, *, open_gaps: bool = False) -> np.ndarray:
        """The rows in which the `event` happens, (rows,). A NaN counts against the rule."""
        return self.event.met(steps, if_nan=self.kind != "eventually", open_gaps=open_gaps)

    def broken(self, decided: np.ndarray) -> np.ndarray:
        """Which whole episodes break it, given which had a row that `decides`."""
        return ~decided if self.kind == "eventually" else decided

    @property
    def mean_bound(self) -> Comparison:
        """For the kind `mean`: the mean return should stand in its `order` to its `right`."""
        match self.condition.formula:
            case And((Comparison(Reading(source="total"), _, float()) as bound,)):
                return bound
        raise ProtoxError("A rule on a mean is written like `mean return >= 70`.")

    @property
    def sentence(self) -> str:
        if self.kind == "mean":
            return f"Over all episodes, the mean {self.condition}."
        most = self.share and f"at least {100 * self.share:.10g}% of episodes"
        if self.condition.sources == {"total"} and self.kind != "never":
            return f"In {most or 'every episode'}: {self.condition}."
        steps = {"never": "no step", "always": "every step", "eventually": "some step"}[self.kind]
        every = "any episode" if self.kind == "never" else "every episode"
        return f"In {steps} of {most or every}: {self.condition}."


class _Form(NamedTuple):
    kind: Kind
    condition: str
    syntax: Syntax
    share: float | None


def read_rule(text: str, names: Names) -> Rule:
    with reading("rule", text) as bare:
        form = _form_of(bare)
        condition = Condition(form.condition, formula_of(form.syntax, names))
        rule = Rule(bare, form.kind, condition, form.share)
        if rule.kind == "mean":
            _ = rule.mean_bound  # refuses any other mean
        return rule


def check_rule(text: str) -> str:
    """`text`, if it is well formed. Its names aren't looked up."""
    with reading("rule", text) as bare:
        _form_of(bare)
    return text


def _checked(given: Any) -> Any:
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        raise ValueError("give a rule, or a list of rules")
    return tuple(dict.fromkeys(check_rule(text).strip() for text in texts))


# For a setting: one rule or several, each well formed.
RuleTexts = Annotated[tuple[str, ...], BeforeValidator(_checked)]


def _one_or_several(given: Any) -> Any:
    return [given] if isinstance(given, str) else given or ()


def _checked_conditions(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check_condition(text).strip() for text in texts))


# For a setting: one text or several, and those as well-formed conditions.
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_several)]
ConditionTexts = Annotated[Texts, AfterValidator(_checked_conditions)]


def rules_in(text: str) -> list[str]:
    """Those of a file, which has one to a line, and may have comments after #."""
    return list(filter(None, map(without_comment, text.removeprefix("\ufeff").splitlines())))


def _form_of(text: str) -> _Form:
    form = _FORM.fullmatch(text)
    assert form is not None  # each of its parts may be empty
    kind, condition = (form["kind"] or "").lower(), form["condition"].strip()
    if not kind and not re.search(r"\breturn\b", condition):
        first = suggest(text.partition(" ")[0], _KINDS, otherwise=" ")
        raise ProtoxError(f"Begin it with never, always or eventually. {first}".strip())
    syntax = parse(condition)
    if not kind and set(syntax.names.values()) - {Name("abs")} != {Name("return")}:
        raise ProtoxError("Begin it with never, always or eventually.")
    percent = float(form["share"] or 100)
    if form["share"] and kind == "mean":
        raise ProtoxError("A mean is over all episodes, so it takes no share of them.")
    if not 0 < percent <= 100:
        raise ProtoxError("A share of episodes is more than 0% and at most 100%.")
    share = percent / 100 if percent < 100 else None
    return _Form(cast(Kind, kind or "always"), condition, syntax, share)
