"""The rule language: reading rules, wording them, and judging steps. It knows no tree.

A text goes through `syntax` and then `meaning`, which looks its words up in `names`. That gives a
`formulas` tree, which `conditions` judges on `steps`, and `rules` asks of whole episodes.
"""

from protox_ray.requirements.conditions import Condition, check_condition, read_condition
from protox_ray.requirements.names import Names
from protox_ray.requirements.reading_errors import ReadingErrors
from protox_ray.requirements.rules import Rule, RuleTexts, check_rule, read_rule, rules_in
from protox_ray.requirements.steps import Steps, info_columns

__all__ = [
    "Condition",
    "Names",
    "ReadingErrors",
    "Rule",
    "RuleTexts",
    "Steps",
    "check_condition",
    "check_rule",
    "info_columns",
    "read_condition",
    "read_rule",
    "rules_in",
]
