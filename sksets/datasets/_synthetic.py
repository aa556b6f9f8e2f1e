"""Generators whose answer is known exactly."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from sksets._data import SetArray, starts_of

_KEY_DISTANCE = 6.0


def make_max_regression(
    n_sets: int = 2000, *, min_size: int = 1, max_size: int = 10, random_state: Any = None
) -> tuple[SetArray, np.ndarray]:
    """Generate sets of numbers between 0 and 100, whose target is the largest of them.

    Parameters
    ----------
    n_sets : int, default=2000
        The number of sets.
    min_size, max_size : int, default=1 and 10
        The range of the sizes, both included.
    random_state : int or RandomState, default=None
        Seeds the generator.

    Returns
    -------
    X : SetArray
        Sets of one float32 column.
    y : ndarray of shape (n_sets,)
        The largest element of each set.

    Examples
    --------
    >>> from sksets.datasets import make_max_regression
    >>> X, y = make_max_regression(100, random_state=0)
    >>> bool(X[0].max() == y[0])
    True
    """
    rng = check_random_state(random_state)
    sizes = _draw_sizes(rng, n_sets, min_size, max_size)
    values = rng.uniform(0, 100, size=(sizes.sum(), 1)).astype(np.float32)
    starts = starts_of(sizes)
    y = np.maximum.reduceat(values[:, 0], starts).astype(np.float64)
    return SetArray(np.split(values, starts[1:])), y


def make_key_element(
    n_sets: int = 1000,
    *,
    n_classes: int = 2,
    n_features: int = 4,
    min_size: int = 5,
    max_size: int = 50,
    return_positions: bool = False,
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Generate sets of noise in which one planted element decides the class.

    Elements are standard normal. Each kind of key element lies six standard deviations out
    along its own column. With two classes, class 1 has a key and class 0 has none. With more,
    every set has one, and the key of class ``k`` stands out in column ``k``.

    Parameters
    ----------
    n_sets : int, default=1000
        The number of sets, shared evenly between the classes.
    n_classes : int, default=2
        The number of classes. Beyond two, at most ``n_features``.
    n_features : int, default=4
        The number of columns.
    min_size, max_size : int, default=5 and 50
        The range of the sizes, both included. Size says nothing about the class.
    return_positions : bool, default=False
        Also return where the key elements are.
    random_state : int or RandomState, default=None
        Seeds the generator.

    Returns
    -------
    X : SetArray
        Sets of float32 columns.
    y : ndarray of shape (n_sets,)
        The class of each set.
    positions : ndarray of shape (n_sets,)
        Only with ``return_positions``: the key's position in its set, or -1 if it has none.

    Examples
    --------
    >>> from sksets.datasets import make_key_element
    >>> X, y, positions = make_key_element(n_classes=3, return_positions=True, random_state=0)
    >>> bool(X[0][positions[0]].argmax() == y[0])
    True
    """
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_scalar(n_classes, "n_classes", Integral, min_val=2)
    if n_classes > max(2, n_features):
        raise ValueError(f"n_classes is {n_classes}, but each needs a column. Raise n_features.")
    rng = check_random_state(random_state)
    sizes = _draw_sizes(rng, n_sets, min_size, max_size)
    starts = starts_of(sizes)
    values = rng.standard_normal((sizes.sum(), n_features)).astype(np.float32)
    y = rng.permutation(np.arange(n_sets) % n_classes)

    columns = y - 1 if n_classes == 2 else y
    planted = columns >= 0
    positions = np.where(planted, rng.randint(sizes), -1)
    shifts = rng.normal(_KEY_DISTANCE, 0.3, planted.sum())
    values[(starts + positions)[planted], columns[planted]] = shifts
    X = SetArray(np.split(values, starts[1:]))
    return (X, y, positions) if return_positions else (X, y)


def _draw_sizes(rng: np.random.RandomState, n_sets: int, low: int, high: int) -> np.ndarray:
    check_scalar(n_sets, "n_sets", Integral, min_val=1)
    check_scalar(low, "min_size", Integral, min_val=1)
    check_scalar(high, "max_size", Integral, min_val=low)
    return rng.randint(low, high + 1, size=n_sets)
