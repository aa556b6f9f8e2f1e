"""What the estimators of whole sets share."""

import os
from typing import Any, Self

import numpy as np
import torch

from sksets._data import Allow
from sksets._estimators.fitting import Fitting
from sksets._estimators.parameters import Auto


class BaseSetTransformer(Fitting):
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
        self.architecture = architecture
        self.num_seeds = num_seeds
        self.compile = compile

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
            self._fit(X, y, sample_weight, X_val, y_val)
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
            self._fit(X, y, sample_weight, incremental=True)
        return self
