"""The fit and the input that the two estimators of elements share."""

from typing import Any, Self

import numpy as np
import torch

from sksets._data import (
    GroupedRows,
    Store,
    as_set_array,
    check_long_table,
    group_rows,
    in_content_order,
    is_allowed,
    refuse,
    warn_of_data,
    with_allow,
    with_likely_groups,
    without_key,
)
from sksets._encoding import keys_of
from sksets._estimators.coordinates import listed
from sksets._estimators.fitting import Fitting
from sksets._estimators.parameters import CONSTRAINTS
from sksets._runtime import FittedModel
from sksets._tasks import Target, Task, read_weights
from sksets._training import Examples

# Parameters of the estimators of sets that do not apply, at the values that stand in for them.
_FIXED = {"architecture": "auto", "num_seeds": 1, "compile": False}
_REMEMBERED_KEYS = 2048
_MIN_CUT_SETS = 5  # fewer may be one request
_CUT_SHARE = 0.7  # of its size in fit, under which a set with a known key looks cut

ELEMENT_CONSTRAINTS = {name: own for name, own in CONSTRAINTS.items() if name not in _FIXED} | {
    "by": "no_validation",
}


class BaseElementEstimator(Fitting):
    _per_element = True
    # The hashes of some training keys, and their sets' sizes. They are not stored.
    _key_sizes = np.empty((2, 0), np.int64)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If it fails, the estimator stays as it was.

        Parameters
        ----------
        X : table, or list of sets
            A long table in any order, with the key that `by` names. Without `by`, a list of sets,
            or a table whose rows are a set each.
        y : array-like of shape (n_rows,), or list of arrays
            The target of each row. For a list of sets, an array for each.
        sample_weight : array-like of shape (n_rows,), or list of arrays, default=None
            The weight of each row. A row of weight zero is still context for the others.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            first = self._starts_afresh()
            rows = group_rows(X, self.by, "warn" if first else self._reading())
            if first:
                check_long_table(rows.sets, None)  # whose `by` was forgotten
                self._input_labels, self._key_sizes = rows.labels, _key_sizes(rows.sets)
            sets = as_set_array(with_likely_groups(rows.sets))
            self._fit(sets, (rows, y), sample_weight)
        return self

    def _parameters(self) -> dict[str, Any]:
        params = super()._parameters() | _FIXED
        for name in ("categorical_features", "text_features"):
            params[name] = without_key(params[name], self._input_labels, self.by)
        given = listed(params["coordinates"])
        kept = params["coordinates"] = listed(without_key(given, self._input_labels, self.by))
        if len(kept) < len(given):
            raise ValueError(
                f"coordinates={given} has the position of the key {self.by!r}. A number is a "
                "position among all the columns of X, the key included."
            )
        return params

    def _read_examples(
        self, task: Task, sets: Store, y: Any, weights: Any, name: str, first: bool
    ) -> Examples:
        """`y` is the rows, and their targets in the user's order.

        Each row is checked as a set of its own, so that messages name the user's rows.
        """
        rows, values = y
        one_per_row = rows.as_rows()
        weights = None if weights is None else rows.read(weights, "sample_weight")
        if values is not None:
            # A row of no weight is only context. But in a choice, every row's target counts.
            reads_all = weights is None or getattr(self, "one_per_set", False)
            is_context = None if reads_all else read_weights(weights, one_per_row) == 0
            values = rows.read(values, "y", is_context)
        target, weights = self._read_target(task, one_per_row, values, weights, name, first)
        target = self._target_of_elements(task, target.take(rows.order), rows.sets, first)
        return Examples.of_elements(sets, target, weights[rows.order])

    def _target_of_elements(self, task: Any, target: Target, sets: Store, first: bool) -> Target:
        """Its rows are in the order of the sets' elements."""
        return target

    def _reading(self) -> Any:
        return "flat" if self._model.schema.flat else "sets"

    @with_allow
    def _rows_and_results(self, X: Any) -> tuple[GroupedRows, np.ndarray]:
        """The results are in the order of the sets' elements."""
        rows = group_rows(X, self.by, self._reading())
        if problem := self._cut_apart(rows):  # the predictions are right for the rows as they are
            warn_of_data(problem)
        sets, geometry = self._read(as_set_array(rows.sets)), self._model.encoding.geometry
        if not (geometry and geometry.tile_size):
            return rows, self._infer(FittedModel.results, sets)
        # Places break the ties between equally near neighbours. So order the rows by the columns
        # as fit had them, and give identical rows their mean.
        ordered, order, copies = in_content_order(sets)
        outputs = self._infer(FittedModel.outputs, ordered)
        sums = torch.zeros_like(outputs).index_add_(0, torch.from_numpy(copies), outputs)
        own = copies[order.argsort()]
        means = sums[own] / torch.from_numpy(np.bincount(copies)[own, None])
        return rows, self._model.results_of(means)

    def _cut_apart(self, rows: GroupedRows) -> str | None:
        """What to tell the user, if most of these sets are the rest of sets that fit saw."""
        (known, in_fit), (keys, now) = self._key_sizes, _key_sizes(rows.sets)
        _, ours, theirs = np.intersect1d(known, keys, return_indices=True)
        # Both hold the smallest hashes, so keys compare only up to where both reach.
        n_comparable = (
            np.count_nonzero(keys <= known[-1]) if len(known) == _REMEMBERED_KEYS else len(keys)
        )
        now, in_fit = now[theirs], in_fit[ours]
        is_cut = now < _CUT_SHARE * in_fit  # much smaller, since new sets may reuse old keys
        if is_cut.sum() < max(_MIN_CUT_SETS, n_comparable / 2) or is_allowed("cut_sets"):
            return None
        return (
            f"Most sets of X have a key that fit saw, but fewer rows: {now.mean():.1f} on average, "
            f"against {in_fit.mean():.1f}. So the sets were probably cut apart, as KFold and "
            "train_test_split do, and each row lacks its context. Split by the key, with "
            "GroupKFold or GroupShuffleSplit."
        )

    def _score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        rows = group_rows(X, self.by, self._reading())
        if problem := self._cut_apart(rows):
            refuse("cut_sets", problem)
        weights = None if sample_weight is None else rows.read(sample_weight, "sample_weight")
        y = rows.read(y, "y", None if weights is None else weights == 0)
        predicted = self.predict(X)
        predicted = predicted if rows.is_table else np.concatenate(predicted)
        return float(metric(self._task.for_metric(y), predicted, sample_weight=weights))


def _key_sizes(sets: Store) -> np.ndarray:
    """(2, n): the smallest hashes of the keys in order, and the sizes of their sets."""
    if not sets.has_ids:
        return np.empty((2, 0), np.int64)
    keys = keys_of(map(str, sets.ids.tolist()))
    order = keys.argsort()[:_REMEMBERED_KEYS]
    return np.stack([keys[order], sets.sizes[order]])
