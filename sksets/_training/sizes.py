"""What a model makes of sets that are larger or smaller than any that it trained on.

The model reads sizes and sums, and learns what they mean only within the range that it saw. Far
outside it, a sum levels off, and even a mean is ruined by the little that it leans on size. So a
fit ends by asking its own model how each output follows size. If each either ignores size or adds
up over a set's parts, the model sees every size as the nearest one seen, and the results that are
sums are added up over parts of the set. Any other model sees the true size, and cannot be trusted
far from those of training.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from sksets._data import Store
from sksets._encoding import add_up
from sksets._model import SquaredError
from sksets._runtime import FittedModel

SAMPLED_SETS = 256  # that a fit predicts at its end, to learn about its own model
_SAMPLED_ELEMENTS = 2**14  # in those sets
_MIN_SAMPLED_SETS = 8  # fewer cannot tell
_MAX_CHANGE = 0.1  # the share of the outputs' variance that may hang on size
_MAX_SHARE_OF_A_SUM = 0.4  # of the share that would, if the target were a sum
# The results of a sum's parts add up to that of the whole. They may exceed it by this share of what
# a mean's would, and scatter around it by this share of the results' variance.
_MAX_EXCESS, _MAX_SCATTER = 0.1, 0.2
_TOP, _MAX_TOP_GAP = 0.95, 0.5  # a quantile, and the standard deviations by which it may exceed
_MAX_SUM_SIZE = 3  # standard deviations above the mean size. Beyond it, a sum levels off already


def size_limits(model: FittedModel, sets: Store) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The encoding's `size_range` and `is_sum`, from the sets that the model has trained on."""
    encoding = model.encoding
    # A history is meant to grow, and its fading sums do not follow its size.
    if sets.is_history or not encoding.statistics or sets.flat:
        return None, None
    sizes = encoding.sizes(sets)
    rows = np.flatnonzero(sets.sizes <= _SAMPLED_ELEMENTS // _MIN_SAMPLED_SETS)[:SAMPLED_SETS]
    rows = rows[sets.sizes[rows].cumsum() <= _SAMPLED_ELEMENTS]
    if len(rows) < _MIN_SAMPLED_SETS:
        return None, None
    seen = np.stack([sizes.min(1), sizes.max(1)]).clip(min=1)
    may_add_up = isinstance(model.objective, SquaredError)  # which logits and risks do not
    if (seen[0] == seen[1]).all():  # at one size, a sum cannot be told from a mean
        return seen, None if may_add_up else np.zeros((len(sizes), 1), bool)

    # Let all the sets seem to have one size, and see which outputs change.
    typical = np.tile(np.ceil(np.median(sizes, axis=1)).clip(min=1), (2, 1))
    sample = sets.take(rows)
    as_they_are = model.outputs(sample, model.device, "float32")
    blind_to_size = replace(model, encoding=replace(encoding, size_range=typical))
    levelled = blind_to_size.outputs(sample, model.device, "float32")
    stretch = typical[0, :, None] / np.maximum(sizes[:, rows], 1)
    of_a_sum = np.mean((1 - stretch) ** 2, axis=1).max()
    allowed = min(_MAX_CHANGE, _MAX_SHARE_OF_A_SUM * float(of_a_sum))
    excess = ((as_they_are - levelled).square().mean(0) - allowed * as_they_are.var(0)).numpy()

    # Those that do may be sums. A shape is lost in parts, so its path sums for itself.
    is_sum = np.zeros((len(sizes), len(excess)), bool)
    if may_add_up and not encoding.geometry and (excess > 0).any():
        is_sum = np.array([_adds_up(model, sample, seen, j) for j in range(len(sizes))])
        reach = np.ceil(sizes.mean(1) + _MAX_SUM_SIZE * sizes.std(1))
        seen[1] = np.where(is_sum.any(1), np.clip(reach, *seen), seen[1])
    return (None, None) if excess[~is_sum.any(0)].sum() > 0 else (seen, is_sum)


def _adds_up(model: FittedModel, sets: Store, seen: np.ndarray, position: int) -> np.ndarray:
    """For each output, whether larger sets' results are the sums over their parts in one table."""
    sizes, limits = sets.tables[position].sizes, seen.copy()
    limits[1, position] = max(min(np.median(sizes), sizes.max() - 1), seen[0, position])
    is_dealt = np.arange(seen.shape[1])[:, None] == position
    dealing = replace(model.encoding, size_range=limits, is_sum=is_dealt)
    limited = replace(model, encoding=replace(model.encoding, size_range=seen))

    predict = partial(limited.results, device=model.device, precision="float32")
    whole, of_parts = predict(sets), add_up(predict, sets, dealing)
    # How many times too large the parts' total would be, if each part had the whole's result.
    times = add_up(lambda own: np.ones((len(own), 1)), sets, dealing)
    with np.errstate(all="ignore"):  # where no set is dealt, the NaN passes neither test
        gaps, of_a_mean = (of_parts - whole) / whole.std(0), (times - 1) * whole / whole.std(0)
        excess = (gaps * of_a_mean).sum(0) / np.square(of_a_mean).sum(0)
        scatter = np.square(gaps).sum(0) / np.sum(times != 1)
        # A cap on a sum shows only in the largest totals.
        at_the_top = np.mean(gaps, axis=0, where=of_parts >= np.quantile(of_parts, _TOP, axis=0))
    return (
        (np.abs(excess) <= _MAX_EXCESS) & (scatter <= _MAX_SCATTER) & (at_the_top <= _MAX_TOP_GAP)
    )
