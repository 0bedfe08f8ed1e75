"""From the settings to a shield, or to a refusal, before anything is learnt."""

from collections.abc import Mapping, Sequence

import numpy as np

from protox_ray.envs.actions import DiscreteActions, Quantities
from protox_ray.errors import ProtoxError
from protox_ray.requirements import Names, Rule, read_rule
from protox_ray.trees.enforce.choices import ChoiceShield
from protox_ray.trees.enforce.guards import Borders, End, NoActionError, TooInvolvedError, as_tree
from protox_ray.trees.enforce.quantities import QuantityShield
from protox_ray.trees.enforce.shield import Shield
from protox_ray.trees.model.tree import MAX_DEPTH, Tree
from protox_ray.trees.proof import StateSpace, why_unprovable
from protox_ray.trees.proof.prove import feature_columns, in_words
from protox_ray.trees.settings import TreeSettings


def shielded(names: Names, settings: TreeSettings) -> tuple[Shield | None, TreeSettings]:
    """The shield for the rules that the settings `require`, and settings that leave room for it."""
    if settings.error and not settings.require:
        raise ProtoxError("--error says how far rules must hold. Add --require, or leave it out.")
    if not settings.require:
        return None, settings
    if not names.features:
        raise ProtoxError("The agent sees pictures, and a tree needs numbers. Give it a --view.")
    if limits := settings.given & {"max_parameters", "max_leaves"}:
        raise ProtoxError(
            f"--{max(limits).replace('_', '-')} can't allow for the guards that --require adds. "
            "Keep it small with --depth and --max-terms."
        )
    rules = [read_rule(text, names) for text in settings.require]
    for rule in rules:
        if reason := why_unprovable(rule, names):
            raise ProtoxError(
                f"A tree can't be made to keep {rule.text!r}, since {reason}. "
                "Leave it out here, and count it with `protox check`."
            )
        if ignored := {r.name for r in rule.condition.readings}.intersection(settings.ignore):
            raise ProtoxError(f"The rule {rule.text!r} needs {min(ignored)}, so don't ignore it.")
    shield = shield_for(rules, names, settings.error)
    if shield.needs_linear_leaves:
        if settings.leaves == "constant":
            raise ProtoxError("A rule ties an action to a feature, which needs --leaves linear.")
        settings = settings.replace(leaves="linear")
    guard = shield.enforced(_hardest_tree(shield)).tree
    room = MAX_DEPTH - guard.depth
    if (settings.depth or 0) > room:
        raise ProtoxError(f"The rules take {guard.depth} levels, so the depth is {room} at most.")
    return shield, settings.replace(max_depth=room) if settings.max_depth > room else settings


def shield_for(rules: Sequence[Rule], names: Names, errors: Mapping[str, float]) -> Shield:
    try:
        try:
            return _tried(rules, names, errors, margins=True)
        except NoActionError:  # perhaps only where the margins of two rules overlap
            return _tried(rules, names, errors, margins=False)
    except NoActionError as error:
        raise _contradiction(
            [rules[i] for i in sorted(error.rules)], names, errors, error
        ) from None
    except TooInvolvedError:
        raise ProtoxError(
            "These rules have too many cases for a tree that anyone could read. Require fewer or "
            "simpler ones, and count the rest with `protox check`."
        ) from None


def _tried(
    rules: Sequence[Rule], names: Names, errors: Mapping[str, float], margins: bool
) -> Shield:
    space, actions = StateSpace.of(names, errors), names.actions
    if isinstance(actions, Quantities):
        ends = np.full(len(actions), np.inf)
        borders = Borders(rules, space.with_variables(-ends, ends), len(space), margins)
        return QuantityShield(rules, names, errors, actions, borders)
    assert isinstance(actions, DiscreteActions)
    shield = ChoiceShield(rules, names, errors, actions, Borders(rules, space, len(space), margins))
    shield.guard(*shield.hardest_leaf())  # where no action is left, this one isn't either
    return shield


def _hardest_tree(shield: Shield) -> Tree:
    kind, row = shield.hardest_leaf()
    return as_tree(End(row), kind, len(shield.names.features))


def _contradiction(
    rules: Sequence[Rule], names: Names, errors: Mapping[str, float], error: NoActionError
) -> ProtoxError:
    columns = sorted({column for rule in rules for column in feature_columns(rule)})
    state = f"the state {in_words(names, error.values, columns)}" if columns else "any state"
    misread = ", given how far off it may be read" * any(errors.values())
    if len(rules) > 1:
        listed = " and ".join(repr(rule.text) for rule in rules)
        return ProtoxError(
            f"The rules {listed} contradict each other: no action is left in {state}{misread}."
        )
    return ProtoxError(
        f"No action keeps the rule {rules[0].text!r} in {state}{misread}. A tree chooses only its "
        "action, so say which actions are forbidden there. `protox check` counts any rule."
    )
