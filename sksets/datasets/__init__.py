"""Small problems on sets, which need no download."""

from sksets.datasets._digits import load_digit_points
from sksets.datasets._orders import make_orders
from sksets.datasets._shop import make_shop
from sksets.datasets._synthetic import make_key_element, make_max_regression

__all__ = [
    "load_digit_points",
    "make_key_element",
    "make_max_regression",
    "make_orders",
    "make_shop",
]
