"""What a warm start and partial_fit must check before they go on from a fitted model.

They need to know whether the networks have trained on some sets, and a stored model must not list
those. So it keeps a *tally*, known as a count sketch: each pair of a network and a set
adds 1 or -1 to one of a few bins, both chosen by its hash. In the product of two tallies, a pair
that both have counts 1, and the others cancel out but for chance. That hides an overlap only where
the sets are a few hundredths as many as those trained on.
"""

import numpy as np
import torch

from sksets._data import group_numbers, hash_values, refuse, warn_of_data
from sksets._model import HazardLoss, SquaredError
from sksets._paths import NETWORKS
from sksets._runtime import FittedModel
from sksets._training.batches import SetDataset
from sksets._training.examples import Examples

_N_BINS = 4096  # 16 KB, with which a second fit on as many sets shows an overlap of a fifth
_CHANCE = 4  # standard deviations
_STRAYS = 0.1  # of some sets, which may equal earlier ones by coincidence
_MIN_NETWORK_SHARE = 0.5  # of the prediction. With less, what they learn hardly shows

_MIN_SHARE_OF_SETS = 1 / 3  # of the first fit's

_MIN_TARGETS = 10  # fewer may all be extreme
_FAR = 3  # scales from the first fit's centre. At most a ninth of its own targets lay beyond
_MIN_DISTINCT = 30  # targets, below which a narrow range may be chance
_NARROW = 0.02  # of the first fit's scale. Cents to dollars is less, and a skewed sample is more


def add_to_tally(model: FittedModel, training: SetDataset) -> None:
    model.tally = _tally(_pairs(training)) + (0 if model.tally is None else model.tally)


def check_held_out(model: FittedModel, training: SetDataset, held_out: SetDataset) -> None:
    """Networks that know the held-out sets by heart would get the whole weight in the blend."""
    fix = "Pass sets that the model never saw as X_val, or fit with warm_start=False."
    if model.tally is None:
        warn_of_data(
            "An older sksets fitted this model, so it cannot tell whether it was trained on the "
            f"sets that are now held out. If it was, it becomes overconfident. {fix}"
        )
    # A pattern that is common enough to be on both sides of this split is rightly known.
    elif _was_trained_on(model, np.setdiff1d(_pairs(held_out), _pairs(training))):
        refuse(
            "warm_start",
            "This warm start would validate on sets that the networks were trained on before, so "
            f"it would reward remembering them, and the model would become overconfident. {fix}",
        )


def check_enough_sets(model: FittedModel, examples: Examples) -> None:
    """For a warm start that fits the other paths and the blend anew, on its own sets alone."""
    before = max((seen.n_groups for seen in model.schema.summaries.values()), default=0)
    now = group_numbers(examples.sets).max() + 1
    if model.tally is not None and now < _MIN_SHARE_OF_SETS * before:
        refuse(
            "warm_start",
            f"This warm start has {now:,} sets or groups, where the first fit had {before:,}. The "
            "other paths and the calibration would be fitted to these alone, and forget the rest. "
            "Call fit on all the sets, with warm_start=False or with new ones as X_val.",
        )


def warn_if_networks_hardly_count(model: FittedModel, training: SetDataset) -> None:
    """For training that holds nothing out, and so leaves the other paths as they are."""
    share = model.path_weights[NETWORKS]
    if share < _MIN_NETWORK_SHARE and not _was_trained_on(model, _pairs(training)):
        warn_of_data(
            "With no sets held out, as in partial_fit, only the networks learn. But beside the "
            f"other paths they make {share:.0%} of this model's prediction, so it stays nearly as "
            "it was. Call fit on all the sets, or set early_stopping=False to drop the other paths "
            "and the calibration."
        )


def check_target_scale(model: FittedModel, y: np.ndarray) -> None:
    """The first fit fixed the scale of the values, or the times at which a curve steps down."""
    objective, is_off = model.objective, False
    if isinstance(objective, HazardLoss):
        y, times = y[y[:, 0] > 0, 1], objective.times.cpu().numpy()
        is_off = int(np.count_nonzero((y < times[0]) | (y > times[-1]))) > len(y) / 2
    elif isinstance(objective, SquaredError) and y.size:
        scaled = objective.regression_target(torch.tensor(y, device=model.device)).cpu().numpy()
        is_narrow = len(np.unique(y, axis=0)) >= _MIN_DISTINCT and scaled.std(0).max() < _NARROW
        is_off = is_narrow or np.median(np.abs(scaled), axis=0).max() > _FAR
    if is_off and len(y) >= _MIN_TARGETS:
        refuse(
            "warm_start",
            f"y, from {y.min():g} to {y.max():g}, is on another scale than in the first fit, whose "
            "scale a warm start and partial_fit keep. Give y the unit that it had then, or call "
            "fit with warm_start=False.",
        )


def _was_trained_on(model: FittedModel, pairs: np.ndarray) -> bool:
    """Whether more than a few of the pairs are in the model's tally."""
    if model.tally is None:
        return False
    ours, theirs = model.tally.astype(float), _tally(pairs).astype(float)
    deviation = np.linalg.norm(ours) * np.linalg.norm(theirs) / _N_BINS**0.5
    # Where the pairs are few, one bin that two of them share would outweigh that deviation.
    by_chance = _CHANCE * deviation + np.abs(ours).max()
    return bool(ours @ theirs > max(by_chance, _STRAYS * len(pairs)))


def _pairs(dataset: SetDataset) -> np.ndarray:
    """A hash for each member and each set that it takes. The target has no part in it."""
    members, pieces = dataset.weights.nonzero()
    sets = dataset.source.pieces.sets[dataset.pieces[pieces]]
    return np.unique(hash_values(dataset.examples.contents[sets], members.astype(float)))


def _tally(hashes: np.ndarray) -> np.ndarray:
    bins, signs = np.divmod((hashes % np.uint64(2 * _N_BINS)).astype(np.int64), 2)
    return np.bincount(bins, 2 * signs - 1, _N_BINS).astype(np.int32)
