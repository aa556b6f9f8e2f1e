"""Numbers for each element, given its set."""

import os
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.metrics import r2_score

from sksets._data import Allow, with_allow
from sksets._estimators.elements import ELEMENT_CONSTRAINTS, BaseElementEstimator
from sksets._estimators.parameters import VALUE_CONSTRAINTS, Auto, with_shared_docs
from sksets._estimators.regressor import LearnsValues


@with_shared_docs
class ElementRegressor(LearnsValues, BaseElementEstimator, module="sksets"):
    """Predict one or several numbers for each row, given the other rows of its set.

    It is for targets where the elements bear on each other, such as an atom's charge. Targets and
    predictions have a value per row, in the table's order.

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
    >>> from sksets import ElementRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(rng.integers(2, 6), 1)) for _ in range(100)]
    >>> y = [elements.max() - elements[:, 0] for elements in X]
    >>> model = ElementRegressor(max_epochs=2, random_state=0).fit(X, y)
    >>> model.predict([[[1.0], [-1.0], [0.0]]])[0].round().tolist()
    [0.0, 2.0, 1.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ELEMENT_CONSTRAINTS | VALUE_CONSTRAINTS

    def __init__(
        self,
        by: Any = None,
        *,
        coordinates: Any = None,
        rotation_invariant: bool = False,
        loss: str = "squared_error",
        quantile: float = 0.5,
        block: str = "auto",
        dim_hidden: int | Auto = "auto",
        num_heads: int = 4,
        num_blocks: int | Auto = "auto",
        num_inds: int = 8,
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
        max_set_size: int | Auto | None = "auto",
        device: str | torch.device = "auto",
        precision: str = "auto",
        n_jobs: int | None = None,
        allow: Allow = (),
    ):
        super().__init__(
            block=block,
            dim_hidden=dim_hidden,
            num_heads=num_heads,
            num_blocks=num_blocks,
            num_inds=num_inds,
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
            n_jobs=n_jobs,
            allow=allow,
        )
        self.by = by
        self.loss = loss
        self.quantile = quantile

    def predict(self, X: Any) -> Any:
        """Predict the target.

        Parameters
        ----------
        X : table, or list of sets
            As for `fit`, with whole sets.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions. For a list of sets, a list with an array for each.
        """
        rows, results = self._rows_and_results(X)
        return rows.restore(self._task.predictions(results))

    @with_allow
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination, R², over the rows.

        Parameters
        ----------
        X : table, or list of sets
            As for `fit`, with whole sets.
        y : array-like of shape (n_rows,), or list of arrays
            The true target of each row.
        sample_weight : array-like of shape (n_rows,), or list of arrays, default=None
            The weight of each row.

        Returns
        -------
        float
            The score, which is 1 at best.
        """
        return self._score(r2_score, X, y, sample_weight)
