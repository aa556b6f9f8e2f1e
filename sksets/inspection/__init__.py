"""Which elements and columns drive a fitted model's predictions."""

from sksets.inspection._elements import attention_weights, element_importance
from sksets.inspection._features import feature_importance

__all__ = ["attention_weights", "element_importance", "feature_importance"]
