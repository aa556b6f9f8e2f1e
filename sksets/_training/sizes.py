"""What a model makes of sets that are larger or smaller than any that it trained on.

The model reads sizes and sums, and leans on them a little even where the target ignores size, as a
mean does. Far outside the sizes seen, that little ruins it. So such a model sees every size as the
nearest one seen. A model of a count or a sum sees the true size.
"""

from dataclasses import replace

import numpy as np

from sksets._data import Store
from sksets._runtime import FittedModel

SAMPLED_SETS = 256  # that a fit predicts at its end, to learn about its own model
_SAMPLED_ELEMENTS = 2**14  # in those sets
_MIN_SAMPLED_SETS = 8  # fewer cannot tell
_MAX_CHANGE = 0.1  # the share of the outputs' variance that may hang on size
_MAX_SHARE_OF_A_SUM = 0.4  # of the share that would, if the target were a sum


def size_limits(model: FittedModel, sets: Store) -> np.ndarray | None:
    """(2, n_tables): the range of these sets' sizes, if size hardly moves the model's outputs."""
    encoding = model.encoding
    # A history is meant to grow, and its fading sums do not follow its size.
    if sets.is_history or not encoding.statistics or sets.flat:
        return None
    sizes = encoding.sizes(sets)
    rows = np.flatnonzero(sets.sizes <= _SAMPLED_ELEMENTS // _MIN_SAMPLED_SETS)[:SAMPLED_SETS]
    rows = rows[sets.sizes[rows].cumsum() <= _SAMPLED_ELEMENTS]
    if len(rows) < _MIN_SAMPLED_SETS:
        return None
    # Let all the sets seem to have one size, and see what changes.
    typical = np.tile(np.ceil(np.median(sizes, axis=1)).clip(min=1), (2, 1))
    sample = sets.take(rows)
    as_they_are = model.outputs(sample, model.device, "float32")
    blind_to_size = replace(model, encoding=replace(encoding, size_range=typical))
    levelled = blind_to_size.outputs(sample, model.device, "float32")
    stretch = typical[0, :, None] / np.maximum(sizes[:, rows], 1)
    of_a_sum = np.mean((1 - stretch) ** 2, axis=1).max()
    allowed = min(_MAX_CHANGE, _MAX_SHARE_OF_A_SUM * float(of_a_sum))
    if (as_they_are - levelled).square().mean() > allowed * as_they_are.var(0).mean():
        return None
    return np.stack([sizes.min(1), sizes.max(1)]).clip(min=1)
