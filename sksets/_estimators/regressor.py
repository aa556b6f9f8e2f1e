"""Numbers from sets."""

import os
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import RegressorMixin

from sksets._data import Store
from sksets._estimators import targets
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.parameters import CONSTRAINTS, Auto, with_shared_docs
from sksets._estimators.target_rules import VALUE_CONSTRAINTS, LearnsValues
from sksets._predicting import Noise, ValuePredictions
from sksets._runtime import FittedModel
from sksets._training import SetNet


@with_shared_docs
class SetTransformerRegressor(
    RegressorMixin, ValuePredictions, LearnsValues, BaseSetTransformer, module="sksets"
):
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
        max_set_size: int | Auto | None = "auto",
        device: str | torch.device = "auto",
        precision: str = "auto",
        compile: bool = False,
        n_jobs: int | None = None,
    ):
        self.loss = loss
        self.quantile = quantile
        self.architecture = architecture
        self.block = block
        self.dim_hidden = dim_hidden
        self.num_heads = num_heads
        self.num_blocks = num_blocks
        self.num_inds = num_inds
        self.num_seeds = num_seeds
        self.ln = ln
        self.dropout = dropout
        self.n_estimators = n_estimators
        self.lr = lr
        self.max_epochs = max_epochs
        self.max_time = max_time
        self.batch_size = batch_size
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.checkpoint_dir = checkpoint_dir
        self.random_state = random_state
        self.verbose = verbose
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.max_set_size = max_set_size
        self.device = device
        self.precision = precision
        self.compile = compile
        self.n_jobs = n_jobs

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
        return super().score(X, *targets.for_scoring(X, y, sample_weight))

    @property
    def net_(self) -> SetNet:
        net = super().net_
        net.is_bounded_ = self._is_non_negative
        return net

    def _values(self, sets: Store) -> np.ndarray:
        return self._raw_predict(sets)

    def _noise(self) -> Noise | None:
        return self._model.noise

    def _values_and_spreads(self, sets: Store) -> tuple[np.ndarray, np.ndarray]:
        scale = self._model.objective.error_scale
        assert scale is not None
        outputs, spreads = self._infer(FittedModel.outputs_and_spreads, sets)
        values = self._model.objective.response(outputs).numpy()
        return values, (spreads * scale.cpu()).numpy()

    def _to_raw(self, outputs: torch.Tensor) -> np.ndarray:
        return self._watched(self._model.objective.response(outputs).numpy())
