"""A classifier's predicting methods, from its logits."""

from typing import Any

import numpy as np

from sksets._data import Store


class ClassPredictions:
    """The other base class supplies `_read`, and the subclass `_scores`."""

    classes_: np.ndarray
    _label_dtype: str | None  # None for one class per set
    _read: Any

    def _scores(self, sets: Store) -> np.ndarray:
        """A logit per set and class or label."""
        raise NotImplementedError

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
        scores = self._decisions(self._scores(self._read(X)))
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
        return self._log_probabilities(self._read(X))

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
        scores = self._scores(self._read(X))
        if self._label_dtype is None:
            return self.classes_[scores.argmax(1)]
        return (scores > 0).astype(self._label_dtype)

    def _log_probabilities(self, sets: Store) -> np.ndarray:
        scores = self._scores(sets)
        if self._label_dtype is None:
            return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return -np.logaddexp(0, -scores)

    def _watched(self, probabilities: np.ndarray) -> np.ndarray:
        """Those that a drift report follows. Of two classes, the second says it all."""
        is_binary = self._label_dtype is None and len(self.classes_) == 2
        return probabilities[:, 1:] if is_binary else probabilities

    def _watched_predictions(self, sets: Store) -> np.ndarray:
        return self._watched(np.exp(self._log_probabilities(sets)))

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        if self._label_dtype is not None:
            return scores
        if len(self.classes_) == 2:
            return np.diff(scores)
        return scores - scores.mean(1, keepdims=True)
