"""Embeddings of sets."""

import os
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from sksets._constraints import (
    POSITIVE,
    one_of,
)
from sksets._data import Store
from sksets._encoding import Encoding, signature_settings, signatures
from sksets._estimators import targets
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.parameters import CONSTRAINTS, Auto, with_shared_docs
from sksets._model import LabelLogLoss, LogLoss, Objective, SquaredError
from sksets._runtime import FittedModel
from sksets._targets import ClassTarget, LabelTarget, Target, ValueTarget

_MAX_INTEGER_CLASSES = 30  # more distinct whole numbers are likely to be counts
_SETS_FOR_SCALING = 2000  # enough for a mean and one spread
_MIN_SIGNATURE_SCALE = 0.01  # so that a wave that hardly varies is not magnified


@with_shared_docs
class SetTransformerEncoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseSetTransformer, module="sksets"
):
    """Turn each set into one vector, for any scikit-learn model to use.

    With `y`, the vector is trained to predict it. Without, it is trained to describe the
    distribution of the set's elements.

    Parameters
    ----------
    n_components : int, default=32
        Length of the vector.
    target_type : {"auto", "classes", "values", "none"}, default="auto"
        How to read `y`. "auto" takes text, booleans, columns of 0 and 1, and up to 30 distinct
        whole numbers as classes, and other numbers as values. "none" ignores the `y` that a
        pipeline passes.
    {parameters}

    Attributes
    ----------
    target_type_ : str
        How `y` was read.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerEncoder
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(rng.integers(1, 9), 2)) for _ in range(30)]
    >>> SetTransformerEncoder(n_components=4, max_epochs=5).fit_transform(X).shape
    (30, 4)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CONSTRAINTS | {
        "n_components": [POSITIVE],
        "target_type": [one_of("auto", "classes", "values", "none")],
    }
    _target_attributes = ("target_type_", "_classes", "_target_width", "_signature")

    def __init__(
        self,
        n_components: int = 32,
        *,
        target_type: str = "auto",
        architecture: str = "auto",
        block: str = "auto",
        dim_hidden: int | Auto = 64,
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
        self.n_components = n_components
        self.target_type = target_type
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        return super().fit(X, y, sample_weight, X_val=X_val, y_val=y_val)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return super().partial_fit(X, y, sample_weight)

    def transform(self, X: Any) -> np.ndarray:
        """Embed the sets.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets, n_components)
            Centred on the training sets, with an average variance of 1.
        """
        return self._raw_predict(self._read(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._model.module.spec.n_components or 0

    def _raw_predict(self, sets: Store) -> np.ndarray:
        return self._infer(FittedModel.embeddings, sets).numpy()

    def _embedding_width(self) -> int:
        return int(self.n_components)

    def _read_target(self, y: Any, sets: Store, name: str, first: bool) -> Target | None:
        if first:
            unsupervised = self.target_type == "auto" and y is None
            self.target_type_ = "none" if unsupervised else self.target_type
            self._classes, self._target_width = np.empty(0), 0
            self._signature = signature_settings()
        elif name == "y" and self.n_components != self._n_features_out:
            raise ValueError("n_components has changed. Call fit with warm_start=False.")
        if self.target_type_ == "none":
            return None
        values = targets.read_target(y, sets, type(self).__name__, name)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if first:
            self._target_width = 1 if values.ndim == 1 else values.shape[1]
            if self.target_type_ == "auto":
                self.target_type_ = "classes" if _looks_like_classes(values) else "values"
        if self.target_type_ == "values":
            return ValueTarget(targets.check_width(targets.as_numbers(values), self._target_width))
        labels = targets.as_labels(values)
        if first:
            self._classes = targets.classes_of(labels)
        return targets.encode_labels(labels, self._classes, self._target_width > 1)

    def _advice_on_wild_targets(self) -> str | None:
        return "fit the target's logarithm or its ranks." if self.target_type_ == "values" else None

    def _own_target(self, sets: Store, encoding: Encoding, seed: int) -> Target:
        return ValueTarget(signatures(sets, encoding, seed, **self._signature))

    def _make_objective(self, target: Target, weights: np.ndarray) -> Objective:
        if isinstance(target, ClassTarget):
            return LogLoss.fit(target.values, weights, target.n_classes)
        if isinstance(target, LabelTarget):
            return LabelLogLoss.fit(target.values, weights, np.ones((2, target.n_outputs)))
        min_scale = _MIN_SIGNATURE_SCALE if self.target_type_ == "none" else 0
        return SquaredError.fit(target.values, weights, min_scale)

    def _after_training(self, sets: Store) -> None:
        model = self._model.module
        sample = sets.take(slice(_SETS_FOR_SCALING))
        embeddings = self._infer(FittedModel.embeddings, sample).to(model.embedding_scale)
        model.embedding_center += embeddings.mean(0) * model.embedding_scale
        spread = embeddings.var(0, correction=0).mean().sqrt()
        model.embedding_scale *= spread if spread > 1e-3 else 1


def _looks_like_classes(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iuf":
        return True
    distinct = np.unique(y)
    if y.ndim == 2:
        return bool(np.isin(distinct, (0, 1)).all())
    return 1 < len(distinct) <= _MAX_INTEGER_CLASSES and bool((distinct % 1 == 0).all())
