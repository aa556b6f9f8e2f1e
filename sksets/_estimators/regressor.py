"""Numbers from sets."""

import os
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from sksets._data import Allow, with_allow
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.fitting import Fitting
from sksets._estimators.parameters import CONSTRAINTS, VALUE_CONSTRAINTS, Auto, with_shared_docs
from sksets._predicting import Noise, ValuePredictions
from sksets._runtime import FittedModel
from sksets._tasks import ValueTask, for_scoring


class LearnsValues(RegressorMixin, Fitting):
    """What the regressors of sets and of elements share."""

    _task_type = ValueTask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


@with_shared_docs
class SetTransformerRegressor(ValuePredictions, LearnsValues, BaseSetTransformer, module="sksets"):
    """Predict one or several numbers, of any scale, for each set.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "poisson", "quantile"}, default="squared_error"
        What to estimate: the mean, the median, the mean of a count or rate, or a quantile.
    quantile : float, default=0.5
        The quantile to estimate with ``loss="quantile"``.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.random((rng.integers(1, 9), 1)) for _ in range(100)]
    >>> y = [elements.sum() for elements in X]
    >>> model = SetTransformerRegressor(n_estimators=2, random_state=0).fit(X, y)
    >>> model.predict([[[0.5], [0.7], [0.8]]]).round().tolist()
    [2.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CONSTRAINTS | VALUE_CONSTRAINTS

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float = 0.5,
        architecture: str = "auto",
        block: str = "auto",
        dim_hidden: int | Auto = "auto",
        num_heads: int = 4,
        num_blocks: int | Auto = "auto",
        num_inds: int = 8,
        num_seeds: int = 1,
        ln: bool | Auto = "auto",
        dropout: float = 0.0,
        n_estimators: int | Auto = "auto",
        lr: float | Auto = "auto",
        max_epochs: int | Auto = "auto",
        max_time: float | None = None,
        batch_size: int | Auto = "auto",
        weight_decay: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float = 0.125,
        warm_start: bool = False,
        callbacks: list[Any] | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        categorical_features: Any = None,
        text_features: Any = "auto",
        coordinates: Any = None,
        rotation_invariant: bool = False,
        max_set_size: int | Auto | None = "auto",
        device: str | torch.device = "auto",
        precision: str = "auto",
        compile: bool = False,
        n_jobs: int | None = None,
        allow: Allow = (),
    ):
        super().__init__(
            architecture=architecture,
            block=block,
            dim_hidden=dim_hidden,
            num_heads=num_heads,
            num_blocks=num_blocks,
            num_inds=num_inds,
            num_seeds=num_seeds,
            ln=ln,
            dropout=dropout,
            n_estimators=n_estimators,
            lr=lr,
            max_epochs=max_epochs,
            max_time=max_time,
            batch_size=batch_size,
            weight_decay=weight_decay,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            warm_start=warm_start,
            callbacks=callbacks,
            checkpoint_dir=checkpoint_dir,
            random_state=random_state,
            verbose=verbose,
            categorical_features=categorical_features,
            text_features=text_features,
            coordinates=coordinates,
            rotation_invariant=rotation_invariant,
            max_set_size=max_set_size,
            device=device,
            precision=precision,
            compile=compile,
            n_jobs=n_jobs,
            allow=allow,
        )
        self.loss = loss
        self.quantile = quantile

    @with_allow
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination, R².

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs)
            The true target of each set.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.

        Returns
        -------
        float
            The score, which is 1 at best.
        """
        self._check_periods(X, is_test=True)
        y, sample_weight = for_scoring(X, y, sample_weight)
        return super().score(X, self._task.for_metric(y), sample_weight)

    @property
    def _noise(self) -> Noise | None:  # type: ignore[override]
        return self._model.noise

    def _results_and_spreads(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._results(X, FittedModel.results_and_spreads)
