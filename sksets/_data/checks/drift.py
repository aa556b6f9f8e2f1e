"""Warnings about later sets whose values are unlike those that fit saw."""

import difflib
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sksets._data.checks.summary import (
    Sample,
    Summary,
    is_new,
    missing_shares,
    outside,
    value_fields,
)
from sksets._data.checks.warning import warn_of_data
from sksets._data.store.categories import plain_spellings
from sksets._data.store.export import show_value
from sksets._data.store.store import Store
from sksets._data.store.table import Table

_SAMPLED_CELLS, _SAMPLED_ROWS = 2**14, 1024
_MIN_EVIDENCE = 4  # distinct values or sets, so that one odd request stays quiet
_MIN_FITTED_SETS = 10  # fewer say little about what is usual
_MIN_BATCH = 20  # sets, for what is not odd in any one set: no rows, or only small values
# The shares from which each warning is considered.
_EMPTY, _MOST, _FAR, _SHRUNK = 0.9, 0.5, 0.1, 0.95
# A share is surprising if its chance is under about exp(-12), taking nothing as rarer than 2%.
_SURPRISE, _LEAST_EXPECTED = 12, 0.02
_COLUMNS_PER_SET = 0.1  # from which about a fifth of new sets set a record in some column
_MAX_REPORTED = 3

TRANSFORM_INPUT = (
    "A Pipeline does not transform X_val unless it is told to: enable metadata routing, and pass "
    'transform_input=["X_val"] to the Pipeline.'
)


def check_drift(store: Store, summaries: dict[str, Summary], name: str) -> None:
    """`store` has the columns that fit saw, and `name` is what the user passed it as."""
    found = dict[str, str]()
    for table in (table for table in store.all_tables if table.name in summaries):
        seen = summaries[table.name]
        if seen.n_sets >= _MIN_FITTED_SETS:
            found |= _emptied(table, seen)
            found |= {f"Column {column!r}": problem for column, problem in _problems(table, seen)}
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
    j = shares.argmax()
    if len(y) >= _MIN_FITTED_SETS and _is_surprising(shares[j], 2 / (len(y) + 1), len(y_val)):
        warn_of_data(
            f"y_val has {shares[j]:.0%} of its values outside the {low[j]:g} to {high[j]:g} of y. "
            "Transform it as y was: TransformedTargetRegressor does not."
        )


def _emptied(table: Table, seen: Summary) -> dict[str, str]:
    count = len(table.sizes)
    share = 1 - np.count_nonzero(table.sizes) / count if count >= _MIN_BATCH else 0
    if share < _EMPTY or not _is_surprising(share, seen.empty, count):
        return {}
    problem = f"has no rows for {share:.0%} of the sets, against {seen.empty:.0%} in fit."
    return {f"Table {table.name!r}": problem}


def _problems(table: Table, seen: Summary) -> Iterator[tuple[str, str]]:
    if not table.fields or table.sizes.sum() < _MIN_EVIDENCE:
        return
    sample = Sample.take(table, min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(seen.missing)))
    n_sets = 1 + int(np.count_nonzero(sample.owners[1:] != sample.owners[:-1]))
    if n_sets >= _MIN_EVIDENCE:
        yield from _missing_values(table, sample, seen, n_sets)
    if n_sets >= _MIN_BATCH:
        yield from _shrunk_values(table, sample, seen, n_sets)
    yield from _far_values(table, sample, seen, n_sets)
    yield from _new_levels(table, sample, seen)


def _missing_values(
    table: Table, sample: Sample, seen: Summary, n_sets: int
) -> Iterator[tuple[str, str]]:
    missing = missing_shares(sample, seen.levels)
    for j in np.flatnonzero(missing >= _EMPTY):
        if _is_surprising(missing[j], seen.missing[j], n_sets):
            field = (value_fields(table) + table.fields_of("category"))[j]
            yield field.name, f"is {missing[j]:.0%} missing, against {seen.missing[j]:.0%} in fit."


def _shrunk_values(
    table: Table, sample: Sample, seen: Summary, n_sets: int
) -> Iterator[tuple[str, str]]:
    """A larger unit, a logarithm or a fill with zeros may leave all values inside the range."""
    bounds, expected = seen.small
    n_present = (sample.values == sample.values).sum(0)
    shares = (np.abs(sample.values) < bounds).sum(0) / np.maximum(n_present, 1)
    for j in np.flatnonzero(shares >= _SHRUNK):
        field = value_fields(table)[j]
        if field.kind != "datetime" and _is_surprising(
            shares[j], expected[j], min(n_sets, n_present[j])
        ):
            yield (
                field.name,
                f"has {shares[j]:.0%} of its values within {show_value(bounds[j])} of zero, "
                f"against {expected[j]:.0%} in fit.",
            )


def _far_values(
    table: Table, sample: Sample, seen: Summary, n_sets: int
) -> Iterator[tuple[str, str]]:
    beyond = outside(sample.values, seen.ranges)
    if np.count_nonzero(beyond) < _MIN_EVIDENCE:  # as in most requests
        return
    counts = beyond.sum(0)
    # The model ignores a column that was constant.
    suspects = np.flatnonzero((counts >= _MIN_EVIDENCE) & (seen.ranges[0] < seen.ranges[1]))
    fields = value_fields(table) if len(suspects) else []
    # With many columns and few fitted sets, a new set is often extreme in some of them.
    is_chance = 2 * len(suspects) < len(counts) and len(counts) > _COLUMNS_PER_SET * seen.n_sets
    for j in suspects:
        values, field = sample.values[:, j], fields[j]
        far, n_present = outside(values, seen.far[:, j]), np.count_nonzero(values == values)
        if field.kind == "datetime":  # later dates are to be expected
            far &= values < seen.far[0, j]
        evidence = len(set(sample.owners[far])) if is_chance else _distinct(values, sample, far)
        if far.sum() >= _FAR * n_present and evidence >= _MIN_EVIDENCE:
            odd, where = far, "far outside"
        elif field.kind != "datetime" and _is_surprising(
            counts[j] / n_present, 2 / (seen.n_sets + 1), n_sets
        ):
            odd, where = beyond[:, j], "outside"
        else:
            continue
        shown = np.array([*seen.ranges[:, j], np.sort(values[odd])[odd.sum() // 2]])
        low, high, example = map(
            show_value, pd.to_datetime(shown, unit="s") if field.kind == "datetime" else shown
        )
        yield (
            field.name,
            f"has {odd.sum() / n_present:.0%} of its values {where} the {low} to {high} that fit "
            f"saw, such as {example}.",
        )


def _new_levels(table: Table, sample: Sample, seen: Summary) -> Iterator[tuple[str, str]]:
    for j, (levels, known) in enumerate(zip(sample.levels, seen.known, strict=True)):
        if not known or (len(levels) <= len(known) and known.issuperset(levels)):
            continue
        codes = sample.codes[:, j]
        present = codes >= 0
        new = is_new(codes[present], levels, known)
        share = new.sum() / max(len(new), 1)
        if share > _MOST and _is_surprising(
            share, seen.novelty[j], _distinct(codes, sample, present)
        ):
            commonest = levels[np.bincount(codes[present][new]).argmax()]
            yield (
                table.fields_of("category")[j].name,
                f"has {share:.0%} new categories, such as {commonest!r}. "
                f"{_near_match(commonest, seen.levels[j])}",
            )


def _near_match(level: str, known: list[str]) -> str:
    plain, *others = plain_spellings([level, *known])
    near = difflib.get_close_matches(plain[:100], others, 1)
    if near:
        return f"Did you mean {known[others.index(near[0])]!r}?"
    return f"fit saw {', '.join(map(repr, known[:3]))}{' and others' if known[3:] else ''}."


def _distinct(values: np.ndarray, sample: Sample, rows: np.ndarray) -> int:
    """A value that repeats within a set is one piece of evidence."""
    return len(set(zip(sample.owners[rows].tolist(), values[rows].tolist(), strict=True)))


def _is_surprising(share: float, expected: float, count: int) -> bool:
    """Whether most of `count` draws would hardly be odd by chance, by Chernoff's bound."""
    expected = max(expected, _LEAST_EXPECTED)
    if share <= max(_MOST, expected):
        return False
    pairs = ((share, expected), (1 - share, 1 - expected))
    return count * sum(p * math.log(p / q) for p, q in pairs if p) > _SURPRISE
