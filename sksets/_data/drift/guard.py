"""Warnings about later sets that differ grossly from those that fit saw."""

import difflib
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.drift.bands import gross_rises
from sksets._data.drift.far import far_ages, far_values, show_values
from sksets._data.drift.measures import MISSING, NEW, OUTSIDE, SMALL, Draws, Levels, outside
from sksets._data.drift.samples import (
    LATEST,
    QUICK,
    REPEATS,
    SIZE,
    SPAN,
    Sample,
    group_numbers,
    value_fields,
)
from sksets._data.drift.summary import Compared, Summary
from sksets._data.store.categories import plain_spellings
from sksets._data.store.export import show_seconds, show_value
from sksets._data.store.store import ELEMENTS, Store
from sksets._data.store.table import Table

_MIN_FITTED_GROUPS = 10  # fewer say little about what is usual
_MIN_GROUPS = 4  # so that one odd request stays quiet
_MIN_BATCH = 20  # groups, for what is not odd in any one set, such as a common level
_MAX_REPORTED = 3

# The least change of a share that counts as gross.
_LOST = 0.2  # of the values that went missing or are new, or the sets that went empty or repeat
_VANISHED = 0.3  # in a level, or in the sets with a recent row or a long history
_MOST = 0.5  # of the values out of range or in one level, and of those lost in a few sets
_SHIFTED = 0.7  # of the values or sizes, to the other side of a quantile
_NEARLY_ALL = 0.95  # the share that small values must reach
# Where few sets ever have a recent row, it still tells if none has for this part of a history.
_LONG_SILENCE, _FEW = 0.03, 0.04
_NEVER = np.inf

TRANSFORM_INPUT = (
    "A Pipeline does not transform X_val unless it is told to: enable metadata routing, and pass "
    'transform_input=["X_val"] to the Pipeline.'
)

Problems = Iterator[tuple[str, str]]  # what differs, and the rest of the sentence about it


def check_drift(store: Store, summaries: dict[str, Summary], name: str) -> None:
    """`store` has the columns that fit saw, and `name` is what the user passed it as."""
    found, groups = dict[str, str](), group_numbers(store)
    for table in (table for table in store.all_tables if table.name in summaries):
        seen = summaries[table.name]
        if seen.n_groups >= _MIN_FITTED_GROUPS:
            found |= dict(_problems(table, store, groups, seen))
    if not found:
        return
    shown = [f"{what} of {name} {problem}" for what, problem in found.items()][:_MAX_REPORTED]
    if len(found) > len(shown):
        shown.append(f"{len(found) - len(shown):,} more columns differ too.")
    fix = "Prepare the columns as for fit, or fit again on sets like these."
    warn_of_data(" ".join([*shown, fix, *([TRANSFORM_INPUT] if name == "X_val" else [])]))


def check_validation_target(y: np.ndarray, y_val: np.ndarray) -> None:
    """Both are (n_sets, n_outputs)."""
    low, high = y.min(0), y.max(0)
    shares = outside(y_val, np.stack([low, high])).mean(0)
    rises = gross_rises(shares, np.array(2 / (len(y) + 1)), np.array(len(y_val)), _MOST)
    if len(y) >= _MIN_FITTED_GROUPS and rises.any():
        j = rises.argmax()
        warn_of_data(
            f"y_val has {shares[j]:.0%} of its values outside the {low[j]:g} to {high[j]:g} of y. "
            "Transform it as y was: TransformedTargetRegressor does not."
        )


def _problems(table: Table, store: Store, groups: np.ndarray, seen: Summary) -> Problems:
    """Of two problems with one column, the later is the more telling."""
    n_groups = groups.max() + 1
    if n_groups >= _MIN_BATCH and table is not store.features and not store.flat:
        yield from _changed_extents(table, seen.compare_extents(table, store, groups, QUICK), seen)
    yield from far_ages(table, store, seen.extents)
    if not table.fields or table.sizes.sum() < _MIN_GROUPS:
        return
    sample = Sample.take(table, groups, QUICK)
    n_groups = sample.n_groups
    # The rows of a flat table are often picked or set by value, as for partial dependence.
    compares_shapes = n_groups >= _MIN_BATCH and not store.flat
    if n_groups >= _MIN_GROUPS:
        now = seen.compare_values(table, store, sample)
        yield from _changed_values(table, now, seen, n_groups, compares_shapes)
    yield from far_values(table, sample, seen.values, seen.n_groups)
    for j, field in enumerate(table.fields_of("category")):
        levels = seen.categories[j]
        if n_groups >= _MIN_GROUPS or _may_be_mostly_new(sample, j, levels):
            problem = _changed_levels(seen.draws(sample, j, QUICK), levels, n_groups, store.flat)
            if problem:
                yield f"Column {field.name!r}", problem


def _changed_values(
    table: Table, now: Compared, seen: Summary, n_groups: int, compares_shapes: bool
) -> Problems:
    band, numbers = now.band, seen.values
    min_rise, min_fall = np.full((2, *band.low.shape), _NEVER)
    if compares_shapes:
        min_rise[:OUTSIDE] = min_fall[:OUTSIDE] = _SHIFTED
    if n_groups >= _MIN_BATCH:
        min_rise[SMALL] = _NEARLY_ALL - band.high[SMALL]
    min_rise[OUTSIDE] = _MOST
    # Later dates are to be expected, and the model ignores a column that was constant.
    is_exempt = numbers.ranges[0] == numbers.ranges[1]
    is_exempt[len(is_exempt) - len(table.fields_of("datetime")) :] = True
    min_rise[:, is_exempt] = min_fall[:, is_exempt] = _NEVER
    min_rise[MISSING] = _least_loss(band.high[MISSING], n_groups)

    changes = band.gross_changes(now.shares, min_rise, min_fall)
    changed = np.flatnonzero(changes.any(0))
    fields = value_fields(table) if len(changed) else []
    for j in changed.tolist():
        shares, expected = now.shares.least[:, j], band.high[:, j]
        if changes[MISSING, j]:
            problem = f"is {shares[MISSING]:.0%} missing, against {expected[MISSING]:.0%} in fit."
        elif changes[OUTSIDE, j]:
            is_odd = outside(now.values[:, j], numbers.ranges[:, j])
            problem = show_values(fields[j], now.values[:, j], is_odd, numbers.ranges[:, j], "")
        elif changes[SMALL, j]:
            problem = (
                f"has {shares[SMALL]:.0%} of its values within {show_value(numbers.small[j])} of "
                f"zero, against {expected[SMALL]:.0%} in fit."
            )
        else:
            shift = _describe_shift(now, changes, numbers.edges, j, show_value)
            problem = f"has values {shift.format(of='its rows')}"
        yield f"Column {fields[j].name!r}", problem


def _changed_extents(table: Table, now: Compared, seen: Summary) -> Problems:
    band, edges, medians = now.band, seen.extents.edges, seen.extents.medians
    min_rise, min_fall = np.full((2, *band.low.shape), _NEVER)
    min_rise[:OUTSIDE, [SIZE, LATEST]] = min_fall[:OUTSIDE, SIZE] = _SHIFTED
    min_rise[MISSING, SIZE] = _least_loss(band.high[MISSING, SIZE], _MIN_BATCH)
    min_fall[:OUTSIDE, REPEATS] = _LOST
    min_rise[:OUTSIDE, SPAN] = _VANISHED
    # A stale table has lost its recent rows. That the old ones get older is ordinary.
    is_long = edges[:, LATEST] >= _LONG_SILENCE * medians[SPAN]
    is_recent = edges[:, LATEST] <= np.nextafter(medians[LATEST], np.inf)
    min_fall[:OUTSIDE, LATEST] = np.where(is_recent, np.where(is_long, _FEW, _VANISHED), _NEVER)

    changes = band.gross_changes(now.shares, min_rise, min_fall)
    show_age = show_seconds if table.time and table.time.kind == "datetime" else show_value

    def shift(j: int, show: Callable[[float], str]) -> str:
        return _describe_shift(now, changes, edges, j, show).format(of="the sets")

    whole = f"Table {table.name!r}"
    if changes[:OUTSIDE, SIZE].any():
        subject = "The size" if table.name == ELEMENTS else f"The size of table {table.name!r}"
        yield subject, f"is {shift(SIZE, show_value)}"
    if changes[MISSING, SIZE]:
        shares = now.shares.least[MISSING, SIZE], band.high[MISSING, SIZE]
        yield whole, "has no rows for {:.0%} of the sets, against {:.0%} in fit.".format(*shares)
    if changes[:, REPEATS].any():
        shares = np.nanmean(now.values[:, REPEATS]), medians[REPEATS]
        problem = "has {:.0%} of a set's rows repeated, against typically {:.0%} in fit."
        yield whole, f"{problem.format(*shares)} A join or a second load may have duplicated them."
    if table.time is not None:
        time = f"Column {table.time.name!r}"
        if changes[:, SPAN].any():
            advice = "Check that the table goes back as far, and has the same unit."
            yield time, f"gives the earliest row an age {shift(SPAN, show_age)} {advice}"
        if changes[:, LATEST].any():
            advice = "Check that the table is not stale, and has the same unit and clock."
            yield time, f"gives the latest row an age {shift(LATEST, show_age)} {advice}"


def _describe_shift(
    now: Compared, changes: np.ndarray, edges: np.ndarray, j: int, show: Callable[[float], str]
) -> str:
    """At the edge where measure `j` changed most. What the share is `{of}` remains to fill in."""
    edge = np.abs(changes[:OUTSIDE, j]).argmax()
    if changes[edge, j] > 0:
        side, share, expected = "under", now.shares.least[edge, j], now.band.high[edge, j]
    else:
        side, share, expected = "over", 1 - now.shares.most[edge, j], 1 - now.band.low[edge, j]
    shown = show(edges[min(edge, len(edges) - 2), j])  # the last lies just over the one before
    return f"{side} {shown} in {share:.0%} of {{of}}, against {expected:.0%} in fit."


def _changed_levels(draws: Draws, seen: Levels, n_groups: int, is_flat: bool) -> str | None:
    band, now = seen.band, seen.shares(draws)
    min_rise, min_fall = np.full((2, *band.low.shape), _NEVER)
    if n_groups >= _MIN_BATCH and not is_flat and not seen.of_words:
        min_rise[:NEW], min_fall[:NEW] = _MOST, _VANISHED
    min_rise[NEW] = _least_loss(band.high[NEW], n_groups)
    if n_groups >= _MIN_GROUPS:
        min_rise[MISSING] = _least_loss(band.high[MISSING], n_groups)
    changes = band.gross_changes(now, min_rise, min_fall)[:, 0]
    if not changes.any():
        return None

    shares, low, high = now.least[:, 0], band.low[:, 0], band.high[:, 0]
    problems = []
    if changes[NEW]:
        problems.append(_describe_new(draws, seen, shares[NEW]))
    elif changes[MISSING]:
        problems.append(f"is {shares[MISSING]:.0%} missing, against {high[MISSING]:.0%} in fit.")
    if changes[:NEW].any() and (not problems or shares[:NEW].any()):
        j = np.abs(changes[:NEW]).argmax()
        expected = high[j] if changes[j] > 0 else low[j]
        problems.append(
            f"is {show_value(seen.known[j])!r} in {shares[j]:.0%} of its rows, against "
            f"{expected:.0%} in fit."
        )
    return " It ".join(problems)


def _least_loss(expected: np.ndarray, n_groups: int) -> np.ndarray:
    """The rise in what is missing or new that counts, as a part of what fit had left to lose."""
    return (1 - expected) * (_LOST if n_groups >= _MIN_BATCH else _MOST)


def _may_be_mostly_new(sample: Sample, category: int, seen: Levels) -> bool:
    """A quick way out for most single requests."""
    codes = set(sample.codes[:, category].tolist()) - {-1}
    levels = sample.levels[category]
    return sum(levels[code] not in seen.places for code in codes) >= _MIN_GROUPS


def _describe_new(draws: Draws, seen: Levels, share: float) -> str:
    values = pd.Series(draws.levels[draws.codes[draws.codes >= 0]], dtype=object)
    commonest = next(level for level in values.value_counts().index if level not in seen.places)
    plain, *others = plain_spellings([commonest, *seen.known])
    near = difflib.get_close_matches(plain[:100], others, 1)
    hint = f"fit saw {', '.join(map(repr, seen.known[:3]))}{' and others' * (len(others) > 3)}."
    if near and not seen.of_words:
        hint = f"Did you mean {seen.known[others.index(near[0])]!r}?"
    noun = "words" if seen.of_words else "categories"
    return f"has {share:.0%} new {noun}, such as {commonest!r}. {hint}"
