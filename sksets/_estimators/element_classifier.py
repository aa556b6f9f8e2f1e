"""A class for each element, given its set."""

import os
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from sksets._constraints import one_of
from sksets._data import Allow, GroupedRows, Store, starts_of, with_allow
from sksets._estimators.elements import ELEMENT_CONSTRAINTS, BaseElementEstimator
from sksets._estimators.parameters import Auto, with_shared_docs
from sksets._model import ChoiceLoss
from sksets._tasks import ChoiceTarget, ClassTask, Target, choice_log_probabilities, mark_highest


@with_shared_docs
class ElementClassifier(ClassifierMixin, BaseElementEstimator, module="sksets"):
    """Predict a class for each row, given the other rows of its set.

    It is for labels where the elements bear on each other: the odd one out, the option that is
    chosen, a point's part. Targets and predictions have a value per row, in the table's order.

    Parameters
    ----------
    one_per_set : bool, default=False
        Whether exactly one row of each set is chosen: the one whose class occurs once in every set,
        or ``classes_[1]`` if both do. The probabilities of that class then sum to 1 in each set,
        and `predict` marks the highest.
    class_weight : dict or "balanced", default=None
        The weight of each class. It does not go with `one_per_set`.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The classes.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sksets import ElementClassifier
    >>> prices = np.random.default_rng(0).random(300)
    >>> bids = pd.DataFrame({"lot": np.arange(300) // 3, "price": prices})
    >>> won = bids["price"] == bids.groupby("lot")["price"].transform("max")
    >>> model = ElementClassifier("lot", one_per_set=True, max_epochs=2).fit(bids, won)
    >>> model.predict(pd.DataFrame({"lot": 7, "price": [0.1, 0.3, 0.2]})).tolist()
    [False, True, False]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ELEMENT_CONSTRAINTS | {
        "one_per_set": ["boolean"],
        "class_weight": [dict, one_of("balanced"), None],
    }
    _task_type = ClassTask
    _chosen = 1  # under one_per_set, the place in `classes_` of the class of the chosen rows

    def __init__(
        self,
        by: Any = None,
        *,
        one_per_set: bool = False,
        coordinates: Any = None,
        rotation_invariant: bool = False,
        class_weight: Any = None,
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
        self.one_per_set = one_per_set
        self.class_weight = class_weight

    def predict_proba(self, X: Any) -> Any:
        """Compute probabilities.

        Parameters
        ----------
        X : table, or list of sets
            As for `fit`, with whole sets.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probability of each class. For a list of sets, a list with an array for each.
        """
        rows, logarithms = self._log_probabilities(X)
        return rows.restore(np.exp(logarithms))

    def predict_log_proba(self, X: Any) -> Any:
        """Compute log probabilities.

        Parameters
        ----------
        X : table, or list of sets
            As for `fit`, with whole sets.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithm of `predict_proba`. For a list of sets, a list with an array for each.
        """
        rows, logarithms = self._log_probabilities(X)
        return rows.restore(logarithms)

    def predict(self, X: Any) -> Any:
        """Predict the most probable class, or with `one_per_set` mark each set's likeliest row.

        Parameters
        ----------
        X : table, or list of sets
            As for `fit`, with whole sets.

        Returns
        -------
        ndarray of shape (n_rows,)
            The classes. For a list of sets, a list with an array for each.
        """
        rows, logarithms = self._log_probabilities(X)
        indices = logarithms.argmax(1)
        if isinstance(self._model.objective, ChoiceLoss):
            marks = mark_highest(logarithms[:, self._chosen], rows.sets.sizes[rows.sets.sizes > 0])
            indices = marks if self._chosen else 1 - marks
        return rows.restore(self.classes_[indices])

    @with_allow
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy over the rows.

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
        return self._score(accuracy_score, X, y, sample_weight)

    def _log_probabilities(self, X: Any) -> tuple[GroupedRows, np.ndarray]:
        rows, results = self._rows_and_results(X)
        if not isinstance(self._model.objective, ChoiceLoss):
            return rows, self._task.log_probabilities(results)
        logarithms = choice_log_probabilities(results[:, 0], rows.sets.sizes[rows.sets.sizes > 0])
        return rows, logarithms if self._chosen else logarithms[:, ::-1]

    def _target_of_elements(self, task: Any, target: Target, sets: Store, first: bool) -> Target:
        if task.label_dtype is not None:
            raise ValueError(
                "y has several columns. Pass one class per row, or fit a model for each."
            )
        return self._as_choice(target, task.classes, sets, first) if self.one_per_set else target

    def _as_choice(
        self, target: Target, classes: np.ndarray, sets: Store, first: bool
    ) -> ChoiceTarget:
        if self.class_weight is not None:
            raise ValueError("class_weight does not go with one_per_set. Leave it at None.")
        if sets.flat or len(classes) != 2:
            problem = "X has no sets" if sets.flat else f"y has {len(classes)} classes"
            raise ValueError(
                f"one_per_set picks one row of each set, but {problem}. Name the key in `by`, and "
                "let y be true for the chosen row and false for the others."
            )
        owners = sets.tables[0].owners()
        if first:
            n_once = [np.sum(np.bincount(owners, target.values == j) == 1) for j in (0, 1)]
            self._chosen = int(n_once[1] >= n_once[0])
        is_chosen = target.values == self._chosen
        counts = np.bincount(owners, is_chosen, len(sets))
        wrong = np.flatnonzero((counts != 1) & (sets.sizes > 0))
        if len(wrong):
            raise ValueError(
                "With one_per_set, each set needs exactly one row of class "
                f"{classes.tolist()[self._chosen]!r}, but set {sets.name_set(wrong[0])} has "
                f"{counts[wrong[0]]:.0f}, and {len(wrong):,} sets are wrong in all. Let y be "
                "true for the chosen row. Drop sets with no such row or several, or leave "
                "one_per_set off. If a split cut them apart, split by the key with GroupKFold."
            )
        opens = np.zeros(len(target.values))
        opens[starts_of(sets.sizes)[sets.sizes > 0]] = 1
        return ChoiceTarget(np.column_stack([is_chosen, opens]))
