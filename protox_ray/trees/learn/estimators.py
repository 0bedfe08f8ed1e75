"""The oblique tree as scikit-learn estimators."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.envs.spec import Preprocessing
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.opct import fit_opct
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import rules
from protox_ray.trees.model.tree import MAX_DEPTH, Tree
from protox_ray.trees.search.offline import fit_offline
from protox_ray.trees.settings import TreeSettings


class _ObliqueTree(BaseEstimator):
    def __init__(self, max_depth: int = 5, random_state: Any = None) -> None:
        self.max_depth = max_depth
        self.random_state = random_state

    def _grow(self, X: np.ndarray, targets: np.ndarray) -> Self:
        self._tree = self._fitted(X, targets, check_random_state(self.random_state).randint(2**31))
        self._shares = self._tree.visits(X) / len(X)
        return self

    def _fitted(self, X: np.ndarray, targets: np.ndarray, seed: int) -> Tree:
        check_scalar(self.max_depth, "max_depth", Integral, min_val=1, max_val=MAX_DEPTH)
        return fit_opct(X, targets, int(self.max_depth), np.random.default_rng(seed))

    @property
    def rules_(self) -> list[str]:
        """The fitted tree in words, a line to a branch, with each leaf's share of the rows."""
        check_is_fitted(self)
        numbered = [f"x[{column}]" for column in range(self.n_features_in_)]
        features = plain_features(getattr(self, "feature_names_in_", numbered))
        return rules(NamedTree(self._with_named_leaves(), features, self._shares, Preprocessing()))

    def _with_named_leaves(self) -> Tree:
        raise NotImplementedError

    def _leaf_means(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._tree.act(validate_data(self, X, reset=False))


class ObliqueTreeClassifier(ClassifierMixin, _ObliqueTree):
    """An oblique predictive clustering tree for classes.

    Args:
        max_depth: The most splits between the root and a leaf.
        random_state: Seeds each split's starting direction.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return self._grow(X, y[:, None] == self.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._leaf_means(X)

    def predict(self, X: Any) -> np.ndarray:
        commonest = self._leaf_means(X).argmax(axis=1)
        return self.classes_[commonest]

    def _with_named_leaves(self) -> Tree:
        classes = Choice.among(range(len(self.classes_))).renamed(list(map(str, self.classes_)))
        commonest = self._tree.values.argmax(axis=1, keepdims=True)
        return replace(self._tree, values=commonest, kind=leaves_for(classes))


class ObliqueTreeRegressor(MultiOutputMixin, RegressorMixin, _ObliqueTree):
    """An oblique tree for one numeric target or several.

    Args:
        max_depth: The most splits between the root and a leaf. Linear leaves allow 0.
        random_state: Seeds the fit.
        leaves: `constant` for a predictive clustering tree, or `linear` for a sparse linear model
            in each leaf. The size of that tree is chosen on a fifth of the rows. `auto` is
            `linear` where sparse splits with constant leaves fit those less well.
        max_parameters: With linear leaves, the most numbers in the tree that aren't zero.
    """

    def __init__(
        self,
        max_depth: int = 5,
        random_state: Any = None,
        *,
        leaves: str = "constant",
        max_parameters: int | None = None,
    ) -> None:
        super().__init__(max_depth, random_state)
        self.leaves = leaves
        self.max_parameters = max_parameters

    def fit(self, X: Any, y: Any) -> Self:
        self._target_names = list(getattr(y, "columns", [getattr(y, "name", None)]))
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._target_shape = y.shape[1:]
        return self._grow(X, y.reshape(len(y), -1))

    def _fitted(self, X: np.ndarray, targets: np.ndarray, seed: int) -> Tree:
        if self.leaves in ("linear", "auto"):
            return self._with_linear_leaves(Samples(X.astype(float), targets.astype(float)), seed)
        if self.leaves != "constant":
            raise ValueError(f"leaves must be 'constant', 'linear' or 'auto', not {self.leaves!r}.")
        if self.max_parameters is not None:
            raise ValueError("max_parameters needs leaves='linear'.")
        return super()._fitted(X, targets, seed)

    def _with_linear_leaves(self, rows: Samples, seed: int) -> Tree:
        actions, most = Quantities.unbounded(rows.actions.shape[1]), self.max_parameters
        check_scalar(self.max_depth, "max_depth", Integral, min_val=0, max_val=MAX_DEPTH)
        if most is not None:
            most = int(check_scalar(most, "max_parameters", Integral, min_val=len(actions)))
        settings = TreeSettings.parse(
            {"leaves": self.leaves, "depth": int(self.max_depth), "max_parameters": most}
        )
        features = plain_features([f"x[{column}]" for column in range(self.n_features_in_)])
        rows, held_out = rows.draw(len(rows), np.random.default_rng(seed)), len(rows) // 5
        train, select = rows[held_out:], rows[:held_out] if held_out else rows
        return fit_offline(learner_for(features, actions, settings), train, select, seed)[0]

    def predict(self, X: Any) -> np.ndarray:
        return self._leaf_means(X).reshape(-1, *self._target_shape)

    def _with_named_leaves(self) -> Tree:
        names, count = self._target_names, len(self._tree.kind.actions)
        if not all(isinstance(name, str) for name in names):
            names = [f"y[{index}]" for index in range(count)] if self._target_shape else ["y"]
        actions = Quantities.unbounded(count).replace(names=names)
        return replace(self._tree, kind=replace(self._tree.kind, actions=actions))
