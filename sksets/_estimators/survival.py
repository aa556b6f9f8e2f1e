"""Times to an event, from sets."""

import os
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags

from sksets._data import Store
from sksets._estimators import targets
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.concordance import concordance
from sksets._estimators.parameters import Auto, with_shared_docs
from sksets._model import HazardLoss, Objective
from sksets._predicting import SurvivalPredictions
from sksets._runtime import FittedModel
from sksets._targets import SurvivalTarget, Target


@with_shared_docs
class SetTransformerSurvival(SurvivalPredictions, BaseSetTransformer, module="sksets"):
    """Predict when an event will come to each set, from durations that may be censored.

    `y` is a structured array as in scikit-survival, a frame with ``event`` and ``duration``, or an
    (n_sets, 2) array in that order. The event is true where it was seen, and false where the set
    was only followed for so long. A 1-D `y` is durations with no censoring. Timedeltas count in
    days. Competing risks and late entry are not supported.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerSurvival
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(rng.integers(1, 9), 1)) for _ in range(200)]
    >>> lives = rng.exponential([np.exp(-2 * elements.mean()) for elements in X])
    >>> y = np.column_stack([lives < 2, lives.clip(max=2)])  # followed for 2 years
    >>> model = SetTransformerSurvival(n_estimators=2, random_state=0).fit(X, y)
    >>> (model.predict_survival([[[-1.0]], [[1.0]]], times=[1]) > 0.5).tolist()
    [[True], [False]]
    """

    _target_attributes = ("_baseline", "_last_followed")

    def __init__(
        self,
        *,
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
        """Compute Harrell's concordance of the predicted risks.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        y : array-like
            The event and the duration of each set, as for `fit`.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set. A pair weighs the product of its two.

        Returns
        -------
        float
            Of the pairs where one set is known to fail first, the share in which it has the higher
            risk. Chance gives 0.5.
        """
        sets = self._read(X)
        outcomes = targets.read_survival(y, sets, type(self).__name__, "y", is_fitted_on=False)
        weights = targets.read_weights(sample_weight, sets)
        return concordance(outcomes, self._watched_predictions(sets)[:, 0], weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = True
        return tags

    def _risks_and_ratios(self, sets: Store) -> np.ndarray:
        outputs = self._infer(FittedModel.outputs, sets)
        return self._model.objective.exported_results(outputs.double()).numpy()

    def _to_raw(self, outputs: torch.Tensor) -> np.ndarray:
        return self._model.objective.response(outputs).numpy()

    def _read_target(self, y: Any, sets: Store, name: str, first: bool) -> Target:
        return SurvivalTarget(targets.read_survival(y, sets, type(self).__name__, name))

    def _make_objective(self, target: Target, weights: np.ndarray) -> Objective:
        if not target.values[:, 0].any():
            raise ValueError(
                "y has no event at all, among the sets that have a weight, so there is no time to "
                "learn. The event must be true where it was seen, and false where the set was "
                "censored. If it is so, follow the sets for longer."
            )
        objective = HazardLoss.fit(target.values, weights, target.n_outputs)
        state = objective.state()
        self._baseline = {name: state[name] for name in ("times", "hazards")}
        self._baseline["intervals"] = state["intervals"].argmax(1)
        self._last_followed = float(target.values[:, 1].max())
        return objective
