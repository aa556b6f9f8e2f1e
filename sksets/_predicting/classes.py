"""A classifier's predicting methods, from its logits."""

from typing import Any

import numpy as np

from sksets._tasks import ClassTask


class ClassPredictions:
    """The other base class supplies these two."""

    _task: ClassTask
    _results: Any

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the logits.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets,) or (n_sets, n_classes)
            For two classes, the log odds of ``classes_[1]``.
        """
        scores = self._task.decisions(self._results(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Compute log probabilities.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets, n_classes) or (n_sets, n_labels)
            The logarithm of `predict_proba`.
        """
        return self._task.log_probabilities(self._results(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute probabilities.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets, n_classes) or (n_sets, n_labels)
            The probability of each class, or of each label's presence.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict classes or labels.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_sets,) or (n_sets, n_labels)
            The most probable class, or 1 for each label that is more probable than not.
        """
        return self._task.predictions(self._results(X))
