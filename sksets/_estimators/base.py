"""What the estimators of whole sets share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from sksets._data import (
    Store,
    summarise_predictions,
)
from sksets._encoding import Encoding, HistoryEncoding, SetsEncoding
from sksets._estimators import parameters
from sksets._estimators.fitting import Finished, Fitting, Input
from sksets._estimators.job import Job
from sksets._runtime import (
    FittedModel,
    check_full_attention,
)
from sksets._training import (
    Facts,
    Hardware,
    Recipe,
    choose_reference,
    resolve_recipe,
    rows_read,
    sample_responses,
    with_sizes_seen,
)


class BaseSetTransformer(Fitting):
    _watched: Callable[[np.ndarray], np.ndarray]  # a predictor's, for its drift report

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Fit the model. If it fails, the estimator stays as it was.

        Parameters
        ----------
        X : collection of sets
            A :class:`~sksets.SetArray`, a list of arrays or data frames, or another accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs)
            The target of each set.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.
        X_val, y_val : collection of sets and array-like, default=None
            Validation sets, to use instead of holding out part of `X`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            first = not (self.warm_start and self.__sklearn_is_fitted__())
            self._fit(X, y, sample_weight, X_val, y_val, first=first, incremental=False)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the networks for one epoch on these sets, at a steady learning rate.

        The first call fixes the scales and categories of the columns.

        Parameters
        ----------
        X : collection of sets
            The sets.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs)
            The target of each set.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            self._fit(X, y, sample_weight, first=not self.__sklearn_is_fitted__(), incremental=True)
        return self

    def _fit_encoding(self, training: Input, recipe: Recipe, incremental: bool) -> Encoding:
        # A column that is constant in the first call of partial_fit may vary in the next.
        options = {"statistics": recipe.architecture == "auto", "keep_constant": incremental}
        sets, target, _ = training
        if not sets.is_history:
            return SetsEncoding.fit(sets, target, **options)
        alone = incremental or not recipe.early_stopping or self._embedding_width() is not None
        return HistoryEncoding.fit(
            sets, target, n_read=_rows_read(recipe, sets), networks_alone=alone, **options
        )

    def _check_attention(self, recipe: Recipe, training: Store, checked: Store) -> None:
        cap = _rows_read(recipe, training) if checked.is_history else None
        sizes = np.clip([table.sizes for table in checked.tables], 0, cap).sum(0)
        check_full_attention(recipe.block, recipe.num_blocks, sizes)

    def _complete(self, model: FittedModel, run: Finished) -> FittedModel:
        may_limit = run.first and run.has_paths
        model = with_sizes_seen(model, run.training.sets, may_limit)
        if may_limit:
            model.encoding = run.job.processes.broadcast(model.encoding)
        if self._embedding_width() is not None:
            return model
        if run.first or not run.incremental:
            model.reference = choose_reference(model, run.training)
        # Predictions for held-out sets are the most like those to come.
        held_out = run.calibration.held_out
        sets = (run.validation if run.validation and held_out else run.training).sets
        rows, responses = held_out or sample_responses(model, sets)
        seen = summarise_predictions(self._watched(responses), sets.take(rows))
        return replace(model, schema=replace(model.schema, predictions=seen))

    def _recipe(
        self, training: Input, validated: bool, job: Job, first: bool, incremental: bool
    ) -> Recipe:
        sets, target, _ = training
        params = self._parameters()
        has_auto_blocks = params["architecture"] == params["num_blocks"] == "auto"
        if first and incremental and has_auto_blocks and not sets.flat:
            params["num_blocks"] = 1  # later sets may be larger
        if not first:
            params = parameters.keep_structure(params, self._model.recipe, sets.is_history)
        sizes = np.array([table.sizes for table in sets.tables])
        n_outputs = 1 if target is None else target.n_outputs
        facts = Facts(sizes, sets.width, sets.is_history, validated, n_outputs, sets.sets_per_row)
        hardware = Hardware(job.device, torch.get_num_threads() * job.processes.size)
        return job.processes.broadcast(resolve_recipe(params, facts, hardware))


def _rows_read(recipe: Recipe, sets: Store) -> int | None:
    return rows_read(recipe, max(int(table.sizes.max()) for table in sets.tables))
