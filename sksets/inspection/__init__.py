"""Which elements and columns drive a fitted model's predictions, and how its input has changed."""

from sksets.inspection._columns import column_report
from sksets.inspection._drift import drift_report
from sksets.inspection._elements import attention_weights, element_importance
from sksets.inspection._explain import Explanation, explain
from sksets.inspection._features import feature_importance

__all__ = [
    "Explanation",
    "attention_weights",
    "column_report",
    "drift_report",
    "element_importance",
    "explain",
    "feature_importance",
]
