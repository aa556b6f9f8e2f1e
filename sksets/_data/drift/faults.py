"""Telling a fault in a whole batch from a segment, once a rule has found a gross change.

Either moves the shares: a feed that stopped leaves no recent rows, and nor has a list of the
customers who lapsed. The same goes for a fold of sorted data. But a segment is made of sets of a
kind that training had, or that adjoin those, and there are only so many of them. A fault changes
every set in the same way, so that the batch is as large as ever and has the shape of the whole.
"""

import numpy as np

from sksets._data.checks.identifiers import is_matched
from sksets._data.checks.warning import ENOUGH, NEARLY_ALL
from sksets._data.drift.bands import least_share
from sksets._data.drift.comparisons import (
    Comparison,
    ExtentComparison,
    LevelComparison,
    ValueComparison,
)
from sksets._data.drift.measures import (
    HIGHEST_TWENTIETH,
    LOWEST_TENTH,
    MAGNITUDES,
    NEW,
    OUTSIDE,
    magnitudes,
    outside,
)
from sksets._data.drift.samples import LATEST, REPEATS, SIZE, SPAN, THOROUGH
from sksets._data.store.ages import Clock
from sksets._data.store.field import Field
from sksets._data.store.store import NO_KEY
from sksets._data.store.table import spaced
from sksets._data.store.times import on_one_scale, span

FEW = 4  # sets, rows or values. Fewer prove nothing, so one odd request stays quiet
MOST = 0.5  # of the values out of range or in one level, and of those lost in a few sets

_GROWTH = 1.5  # times as many sets as training had of a kind may still be a segment
_RAREST = 0.02  # of training. A model has learned little of a rarer segment
# A batch of up to half of training may be a fold of sorted data, and all of any common kind.
_LARGEST_FOLD, _COMMON = 0.55, 0.1
_ALIKE = 0.75  # of a figure, which allows for chance and for slow drift
_SAME_FACTOR = 2  # the quantiles of a measure in another unit move by factors within this ratio
_SURE_UNIT = 50  # a factor that no segment gives, just under that of minutes to seconds
_LEAST_UNIT_APART = 1.5  # likewise where a gap has opened, just under that of miles to kilometres
# For `_least_factor`. Units differ by about ten or more, and half of the rows are a gross loss.
_OF_UNITS, _OF_SIZES = (8, 3), (2, 1.5)
_LONGER = 1.5  # times its longest pause, a table has missed at least one of its regular loads
_CROWDED = 0.1  # of the sets, by which the young may outnumber those of any period of training
_RECENT = 0.35  # of the training sets, whose latest rows were the youngest
_STRAYS = 0.001  # of the rows, which may come after a feed has stopped
_WHOLE = 0.95  # of training's number of groups, which hardly any segment of its keys has


def exceeds_segment(now: Comparison, share: float, expected: float) -> bool:
    """Whether a `share` of the batch is of a kind that was too rare in training to fill it."""
    if now.store.flat:  # partial dependence gives all rows any one value that fit saw
        return expected == 0
    portion = now.portions[0 if isinstance(now, ExtentComparison) else 1]
    most = _COMMON if portion <= _LARGEST_FOLD else 1 / _GROWTH
    return expected < share * np.clip(portion / _GROWTH, _RAREST, most)


def unit_factors(now: ValueComparison) -> np.ndarray:
    """For each measure, the factor by which another unit has multiplied its values, or 1.

    Where values left their range and a gap opened, a small factor tells, as of pounds to kilos.
    A fold of sorted values has none among training's usual ones, and is dense right up to them.
    """
    values, seen = now.sample.values, now.summary.values
    small, middling, large = found = magnitudes(values)
    factors = _common_factors(found, now.summary.magnitudes)
    is_apart = outside(values, seen.ranges / 2 + seen.far / 2).mean(0) >= NEARLY_ALL
    least = np.where(is_apart, _LEAST_UNIT_APART, _least_factor(now, *_OF_UNITS))
    usual = seen.edges[1:-2]  # from 2% to 95%, if any were stored
    low, high = usual.min(0, initial=np.inf), usual.max(0, initial=-np.inf)
    with np.errstate(over="ignore"):
        is_near = (high > 2 * small - middling) & (seen.ranges[0] < 2 * large - middling)
    is_fold = is_near & ~((values >= low) & (values <= high)).any(0)
    is_moved = np.maximum(factors, 1 / factors) >= np.where(is_fold, _SURE_UNIT, least)
    return np.where(is_moved, factors, 1)


def holds_candidates(now: Comparison, field: Field) -> bool:
    """Or the ids that candidates or keys are matched with, whether or not fit saw them."""
    names_things = field.kind == "category" or field.source == "integer"
    return names_things and is_matched(now.store, now.table, field)


def is_respelled(now: LevelComparison, share: float, expected: float) -> bool:
    """Whether the old levels are gone, and as many new ones have their place.

    A new site or season brings fewer levels. Sets that were taken from a larger SetArray still
    list its levels. A candidate is matched with its history, whether or not fit saw it.
    """
    field, listed = now.fields[0], now.levels.known[: len(now.band.high) + NEW]
    is_candidate = holds_candidates(now, field)
    _, top, _ = now.commonest
    if now.levels.of_words or is_candidate or share < NEARLY_ALL or expected > MOST or top == 1:
        return False
    least_top = min(_ALIKE * top, least_share(top, len(now.draws.codes)))
    is_gone = len(set(listed).intersection(field.levels)) < MOST * len(listed)
    return is_gone and least_top <= max(now.band.high[0, 0], _RAREST)


def is_doubled(now: ExtentComparison) -> bool:
    """Whether all the sets' various sizes are multiples of one small number, or repeats are new.

    Larger sets of a few values repeat more too, but they also have more distinct rows.
    """
    sizes, edges = np.unique(now.table.sizes), now.summary.extents.edges
    if len(sizes) >= FEW and 1 < np.gcd.reduce(sizes) <= FEW:
        return True
    size, repeated = np.nanmedian(now.values[:, [SIZE, REPEATS]], axis=0)
    had_none = edges[MAGNITUDES, REPEATS].max() == 0
    return had_none and repeated >= 1 - NEARLY_ALL and size * (1 - repeated) <= edges[-1, SIZE]


def is_thinned(now: ExtentComparison, share: float, expected: float) -> bool:
    """Whether small and large sets alike have lost most of their rows, or all but one.

    Young histories are small too. So is a fold of sorted sets, which ends where training's begin.
    """
    largest, seen = now.table.sizes.max(), now.summary.extents
    if _ALIKE <= (largest + 1) / seen.edges[LOWEST_TENTH, SIZE] <= _SAME_FACTOR:
        return False
    if largest == 1:
        is_fold = now.portions[0] <= _LARGEST_FOLD and seen.ranges[0, SIZE] <= largest + 1
        return exceeds_segment(now, share, expected) and not is_fold
    is_young = np.median(now.values[now.values[:, SIZE] > 0, SPAN]) < MOST * seen.medians[SPAN]
    return not is_young and _shrinkage(now, [SIZE]) >= _least_factor(now, *_OF_SIZES)


def is_cut_short(now: ExtentComparison, share: float, expected: float) -> bool:
    """Whether most histories begin together, later than in fit, or all ages are in a larger unit.

    New keys begin one after another. And at a cutoff before training's, all histories are shorter.
    """
    median, longest = np.nanquantile(now.values[:, SPAN], [0.5, 1 - _RAREST])
    is_cut = median >= _ALIKE * longest and now.summary.time_passed(now.store) >= 0
    if now.is_linked:  # whose sets may all have one new key, such as a shop that has just opened
        is_cut = is_cut and shows_whole_table(now)
        is_cut = is_cut and longest >= _ALIKE * _ages_of_any_key(now).max()
    is_rescaled = _shrinkage(now, [LATEST, SPAN]) >= _least_factor(now, *_OF_UNITS)
    return is_rescaled or (is_cut and exceeds_segment(now, share, expected))


def may_be_new_keys(now: ExtentComparison) -> bool:
    """Whether the empty sets may have keys that are new, or that had no row for a window's length.

    A few keys always may, even where the table has no rows, as it was fetched for just those. Many
    may only if it has rows, and the other sets are not spread over many of its keys.
    """
    if not now.store.linked or not now.is_linked:
        return False
    keys = now.store.linked[now.table.name][now.table.sizes == 0]
    # A join that failed leaves keys missing, and each of those may have been another.
    n_keys = len(np.unique(keys[keys != NO_KEY])) + int(np.count_nonzero(keys == NO_KEY))
    is_spread = now.keys.held >= ENOUGH and not now.store.window_of(now.table)
    has_rows = now.table.time is None or len(_ages_of_any_key(now)) > 0
    return not _are_many(now, n_keys) or (has_rows and not is_spread)


def shows_whole_table(now: ExtentComparison) -> bool:
    """Whether the times at hand are the feed's, and not just those of a few busy keys.

    A pickle, a folder or a table that was fetched for some keys has only the rows of those.
    """
    keys = (now.store.linked or {}).get(now.table.name)
    if keys is None or now.table.name in now.store.given_wider:
        return True
    return _are_many(now, len(np.unique(keys[keys != NO_KEY])))


def has_stopped(now: ExtentComparison) -> bool:
    """Whether the table ended a while before the cutoff, while its keys were as busy as ever.

    Wind the clock back to the table's end. If its feed stopped, the ages of the sets' latest rows
    are then as in training. Of keys that merely lapsed, far fewer left just before that end, or
    else all left at about one time. Doubt counts only against a batch of about training's size.
    """
    end, seen = _end_of_feed(now), now.summary.extents
    edges, high = seen.edges[:, LATEST], seen.band.high[:OUTSIDE, LATEST]
    # The shares of the sets under each edge: in training, and now with the clock wound back.
    usual = (seen.band.low[:OUTSIDE, LATEST] + high) / 2
    shares = (now.values[now.values[:, SIZE] > 0, LATEST] - end + edges[0] < edges[:, None]).mean(1)
    n_sets, recent = now.shares.evidence[0, LATEST], np.argmax(usual >= _RECENT)
    is_whole = _WHOLE <= now.portions[0] <= _GROWTH
    if not end or shares[recent] < (MOST if is_whole else _ALIKE) * usual[recent]:
        return False
    if is_whole or now.store.window_of(now.table):  # which hides how long ago a key lapsed
        return is_whole
    least = least_share(shares, n_sets)
    before, within = np.interp([end, end - edges[0] + edges[recent]], edges, usual)
    # Keys that come at random look alike in either case, so then a rare gap has to tell.
    is_unlike_lapsed = least[recent] * (1 - before) > within - before or before > 1 - _RAREST
    return is_unlike_lapsed and (least - high).max() < _CROWDED and end < seen.medians[SPAN]


def silence(now: ExtentComparison) -> tuple[float, float]:
    """How long the whole table has had no row, and for the median set, in multiples of a pause.

    A night or a holiday silences a busy key too, so the measure is the table's longest pause. Under
    a window, the user may have passed too few rows to show it, so the greatest age of a latest row
    in training counts as a pause too. Zeros are for sets that are mostly as fresh as in training.
    """
    edges, window = now.summary.extents.edges[:, LATEST], now.store.window_of(now.table)
    usual = edges[-1 if window else HIGHEST_TWENTIETH]
    if np.mean(now.values[:, LATEST] <= usual) > MOST:  # as for nearly every batch
        return 0.0, 0.0
    moments = on_one_scale(Clock(now.store).now)
    before_latest = moments.max() - moments[spaced(len(moments), now.effort.sets)]
    ages = np.append(_ages_of_any_key(now), now.values[:, LATEST] + before_latest)
    ages = np.sort(ages[ages > 0])
    if len(ages) < ENOUGH:
        return 0.0, 0.0
    pause = np.diff(ages[: int(_ALIKE * len(ages))]).max()  # the table's start may be thin
    pause = max(pause, usual) if window else pause
    return ages[0], (ages[0] - np.median(before_latest)) / (pause or np.inf)


def _are_many(now: ExtentComparison, n_keys: int) -> bool:
    """Whether so many keys of a linked table can hardly all be new or quiet by chance."""
    return n_keys >= min(ENOUGH, _ALIKE * now.summary.n_groups)


def _end_of_feed(now: ExtentComparison) -> float:
    """The age at which the table ends, but for strays. Zero if it goes on, or paused so before."""
    ages = now.ages(THOROUGH)
    ages = ages[FEW + int(_STRAYS * len(ages)) : int(_ALIKE * len(ages))]  # its start may be thin
    if len(ages) < FEW or ages[0] <= _LONGER * np.diff(ages).max():
        return 0.0
    # The rows of other keys may show that it goes on.
    others = _ages_of_any_key(now)
    n_later = np.count_nonzero((others > 0) & (others < ages[0]))
    return ages[0] if n_later <= 2 * (FEW + _STRAYS * len(others)) else 0.0


def _ages_of_any_key(now: ExtentComparison) -> np.ndarray:
    """At the latest cutoff. The rows are the user's, or else all that the SetArray stores."""
    time = (now.store.given_times or {}).get(now.table.name, now.table.columns[-1])
    rows = spaced(len(time.matrix), THOROUGH.rows)
    return span(time.read(rows), Clock(now.store).now.max(keepdims=True))


def _common_factors(found: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each column, the factor that all its quantiles have moved by. 1 if they disagree."""
    with np.errstate(all="ignore"):
        ratios = found / seen
        least, most = np.fmin.reduce(ratios), np.fmax.reduce(ratios)
        return np.where(most / least < _SAME_FACTOR, np.clip(1, least, most), 1)


def _shrinkage(now: ExtentComparison, extents: list[int]) -> float:
    """The one factor by which some extents are smaller than in fit."""
    seen = now.summary.extents.edges[MAGNITUDES, extents]
    found = magnitudes(now.values[:, extents])
    return _common_factors(seen.reshape(-1, 1), found.reshape(-1, 1))[0]


def _least_factor(now: Comparison, least: float, room: float) -> float:
    """The least that no segment explains, which grows as the batch gets smaller.

    Only about one in k of any sets can be k times as large as is usual, or as small. `room` is
    how many times as many may still be a segment.
    """
    return float(np.clip(room / max(now.portions[0], 1 / _SURE_UNIT), least, _SURE_UNIT))
