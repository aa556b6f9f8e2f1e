"""How each element stands in its set. Attention could learn these, but only from many sets."""

import numpy as np
import pandas as pd


def set_context(values: np.ndarray, sizes: np.ndarray, with_ranks: bool) -> np.ndarray:
    """From (n_elements, n_columns) standard scores, set after set. No set is empty."""
    starts = sizes.cumsum() - sizes

    def of_the_set(function: np.ufunc, values: np.ndarray) -> np.ndarray:
        return function.reduceat(values, starts).repeat(sizes, axis=0)

    size = sizes.repeat(sizes)[:, None]
    gaps = values - of_the_set(np.add, values) / size
    oddness = np.linalg.norm(gaps, axis=1, keepdims=True)
    parts = [np.log(size), gaps, oddness]
    parts += [
        oddness - of_the_set(np.add, oddness) / size,
        of_the_set(np.maximum, oddness) - oddness,
    ]
    if with_ranks:
        ranks = pd.DataFrame(values).groupby(np.arange(len(sizes)).repeat(sizes)).rank().to_numpy()
        parts.append((ranks - 0.5) / size)
        parts += [values - of_the_set(extreme, values) for extreme in (np.minimum, np.maximum)]
    return np.hstack(parts)
