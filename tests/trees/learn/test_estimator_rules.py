"""The estimators give their rules, in the names that they were fitted on."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from protox_ray import ObliqueTreeClassifier, ObliqueTreeRegressor

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["age", "dose"])
HIGH = TABLE.age + 2 * TABLE.dose > 1


def test_a_classifiers_rules_are_its_predictions():
    fitted = ObliqueTreeClassifier(1, random_state=0).fit(TABLE, np.where(HIGH, "stop", "go"))
    (rule, above, share), (_, below, _) = (
        re.fullmatch(r"(.+) → (\w+) \((\d+)%\)", line).groups() for line in fitted.rules_
    )
    holds = eval(rule.replace("·", "*"), dict(TABLE.items()))
    assert np.where(holds, above, below).tolist() == fitted.predict(TABLE).tolist()
    assert int(share) == pytest.approx(100 * holds.mean(), abs=0.5)


@pytest.mark.parametrize(
    ("targets", "leaf"),
    [
        (HIGH.to_numpy(float), r"→ y [\d.]+ \("),
        (np.column_stack([HIGH, HIGH]) * 1.0, r"→ y\[0\] [\d.]+, y\[1\] [\d.]+ \("),
        (HIGH.rename("risk") * 1.0, r"→ risk [\d.]+ \("),
        (pd.DataFrame({"risk": HIGH, "cost": HIGH}) * 1.0, r"→ risk [\d.]+, cost [\d.]+ \("),
    ],
)
def test_a_regressors_rules_name_its_targets(targets, leaf):
    first, _ = ObliqueTreeRegressor(1, random_state=0).fit(TABLE.to_numpy(), targets).rules_
    assert "x[1]" in first
    assert re.search(leaf, first)


def test_there_are_no_rules_before_fitting():
    with pytest.raises(NotFittedError):
        ObliqueTreeClassifier().rules_  # noqa: B018


@pytest.mark.parametrize(("shape", "linear"), [(np.abs, True), (np.sign, False)])
def test_auto_leaves_are_linear_only_where_constants_fit_less_well(shape, linear):
    rows = np.random.default_rng(0).normal(size=(600, 2))
    fitted = ObliqueTreeRegressor(1, 0, leaves="auto").fit(rows, shape(rows[:, 0]))
    assert any("y = " in line for line in fitted.rules_) == linear
    assert fitted.score(rows, shape(rows[:, 0])) > 0.97
