"""scikit-learn's handwritten digits as point sets."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.utils import check_random_state

from sksets._data import SetArray, group_sets


def load_digit_points(*, random_state: Any = None) -> tuple[SetArray, np.ndarray]:
    """Load 1,797 handwritten digits, each as the set of its inked pixels.

    The columns are ``x`` (0 to 7, rightwards), ``y`` (0 to 7, upwards) and ``intensity`` (1 to
    16), all float32. The images are those of :func:`sklearn.datasets.load_digits`.

    Parameters
    ----------
    random_state : int or RandomState, default=None
        Shuffles the digits. With None they keep scikit-learn's order. Either way, ``X.ids``
        holds their positions in that order.

    Returns
    -------
    X : SetArray
        The point sets.
    y : ndarray of shape (1797,)
        The digit that each shows.

    Examples
    --------
    >>> from sksets.datasets import load_digit_points
    >>> X, y = load_digit_points()
    >>> X
    SetArray(1,797 sets of 16 to 42 elements; columns: x, y, intensity)
    """
    digits = load_digits()
    image, row, column = np.nonzero(digits.images)
    points = pd.DataFrame(
        {"x": column, "y": 7 - row, "intensity": digits.images[image, row, column]},
        dtype=np.float32,
    )
    order = np.arange(len(digits.target))
    if random_state is not None:
        check_random_state(random_state).shuffle(order)
    X = group_sets(points.assign(image=image), by="image", sets=pd.DataFrame({"image": order}))
    return X, digits.target[order]
