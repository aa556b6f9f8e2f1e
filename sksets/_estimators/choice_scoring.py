"""Letting skorch's scoring callbacks score a choice, as they would a classifier of the rows.

The net gives scores that mean something only beside those of their set, and its target has a
second column that says where each set opens. A scorer can read neither.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring

from sksets._tasks import choice_log_probabilities, mark_highest


def scoring_choices(callback: Any) -> Any:
    """A copy of a scoring callback, which sees 1 for the chosen rows. Others stay as they are."""
    if isinstance(callback, tuple | list):
        return callback[0], scoring_choices(callback[1])
    if not hasattr(callback, "target_extractor"):
        return callback
    own = copy.copy(callback).initialize()
    own.scoring, own.name = partial(_score, own.scoring_), own.name_
    return own


def _score(scoring: Any, net: Any, X: Any, y: np.ndarray) -> float:
    chooser = _Chooser(net, sizes=np.diff(np.flatnonzero(y[:, 1]), append=len(y)))
    return check_scoring(chooser, scoring)(chooser, X, y[:, 0].astype(int))


@dataclass
class _Chooser(ClassifierMixin, BaseEstimator):
    net: Any
    sizes: np.ndarray
    classes_ = np.arange(2)

    def __getattr__(self, name: str) -> Any:
        """A scoring function may read the net's history, say."""
        return getattr(self.net, name)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(choice_log_probabilities(self.net.predict(X)[:, 0], self.sizes))

    def predict(self, X: Any) -> np.ndarray:
        return mark_highest(self.net.predict(X)[:, 0], self.sizes)
