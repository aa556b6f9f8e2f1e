"""Classes and labels of sets."""

import os
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from sksets._constraints import one_of
from sksets._data import Allow, read_per_set, with_allow
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.parameters import CONSTRAINTS, Auto, with_shared_docs
from sksets._predicting import ClassPredictions
from sksets._tasks import ClassTask, for_scoring


@with_shared_docs
class SetTransformerClassifier(
    ClassifierMixin, ClassPredictions, BaseSetTransformer, module="sksets"
):
    """Predict a class, or several labels, for each set.

    A 1-D `y` holds classes of any type. A 2-D `y` of zeros and ones has one column per label.

    Parameters
    ----------
    class_weight : dict, list of dict or "balanced", default=None
        The weight of each class. With several labels, a dict with the keys 0 and 1 applies to
        every label, and a list gives one such dict per label.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The classes, or the positions of the labels.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(size, 2)) for size in [2, 3, 8, 9] * 10]
    >>> y = ["few", "few", "many", "many"] * 10
    >>> model = SetTransformerClassifier(n_estimators=1, random_state=0).fit(X, y)
    >>> model.predict([rng.normal(size=(9, 2))]).tolist()
    ['many']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CONSTRAINTS | {
        "class_weight": [dict, list, one_of("balanced"), None]
    }
    _task_type = ClassTask

    def __init__(
        self,
        *,
        class_weight: Any = None,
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
        self.class_weight = class_weight

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train the networks for one epoch on these sets, at a steady learning rate.

        The first call fixes the classes, and the scales and categories of the columns.

        Parameters
        ----------
        X : collection of sets
            The sets.
        y : array-like of shape (n_sets,) or (n_sets, n_labels)
            The class or labels of each set.
        classes : array-like, default=None
            Every class that will occur. By default, those in the first `y`.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            task = ClassTask()
            if classes is not None:
                task.classes = np.unique(read_per_set(classes, "classes"))
                if self.__sklearn_is_fitted__() and not np.array_equal(task.classes, self.classes_):
                    raise ValueError(
                        f"`classes={task.classes!r}` is not the same as on the first call, "
                        f"{self.classes_!r}. Classes cannot change: call fit to start afresh."
                    )
            self._fit(X, y, sample_weight, incremental=True, new_task=task)
        return self

    @with_allow
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy.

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
