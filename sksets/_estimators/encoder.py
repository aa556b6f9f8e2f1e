"""Embeddings of sets."""

import os
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from sksets._constraints import POSITIVE, one_of
from sksets._data import Allow, with_ids
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.parameters import CONSTRAINTS, Auto, with_shared_docs
from sksets._runtime import FittedModel
from sksets._tasks import EmbeddingTask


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
    _task_type = EmbeddingTask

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
        self.n_components = n_components
        self.target_type = target_type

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
        self._check_periods(X, is_test=False)
        sets = self._read(X)
        return with_ids(self._infer(FittedModel.results, sets), sets, self, get_config())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._model.module.spec.n_components or 0
