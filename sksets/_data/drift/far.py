"""Values so far from all that fit saw that a few of them tell, even in a single request."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sksets._data.drift.measures import Numbers, outside
from sksets._data.drift.samples import SPAN, Sample, value_fields
from sksets._data.store.ages import Clock
from sksets._data.store.export import show_seconds, show_value
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table

_MIN_EVIDENCE = 4  # distinct values, sets or rows, so that one odd value stays quiet
_MIN_SHARE = 0.1
_COLUMNS_PER_SET = 0.1  # from which about a fifth of new sets set a record in some column
_FAR_AGE = 5  # times the greatest in training. Ageing takes long to get there, unlike another unit
_SAMPLED_AGES = 256


def far_values(
    table: Table, sample: Sample, seen: Numbers, n_fitted: int
) -> Iterator[tuple[str, str]]:
    is_far = outside(sample.values, seen.far)
    if np.count_nonzero(is_far) < _MIN_EVIDENCE:  # as in most requests
        return
    counts = outside(sample.values, seen.ranges).sum(0)
    # The model ignores a column that was constant.
    suspects = np.flatnonzero((counts >= _MIN_EVIDENCE) & (seen.ranges[0] < seen.ranges[1]))
    # With many columns and few fitted sets, a new set is often extreme in some of them.
    is_chance = 2 * len(suspects) < len(counts) and len(counts) > _COLUMNS_PER_SET * n_fitted
    fields = value_fields(table)
    for j in suspects:
        values, far = sample.values[:, j], is_far[:, j]
        if fields[j].kind == "datetime":  # later dates are to be expected
            far = values < seen.far[0, j]
        groups = sample.groups[far].tolist()
        evidence = set(groups if is_chance else zip(groups, values[far].tolist(), strict=True))
        if len(evidence) >= _MIN_EVIDENCE and far.sum() >= _MIN_SHARE * (values == values).sum():
            problem = show_values(fields[j], values, far, seen.ranges[:, j], "far ")
            yield f"Column {fields[j].name!r}", problem


def far_ages(table: Table, store: Store, extents: Numbers) -> Iterator[tuple[str, str]]:
    greatest = extents.ranges[1, SPAN]
    if table.time is None or not greatest > 0 or table.sizes.sum() < _MIN_EVIDENCE:
        return
    ages = Clock(store).ages(table, *table.spaced(_SAMPLED_AGES))
    far = ages[ages > _FAR_AGE * greatest]
    if len(far) >= max(_MIN_EVIDENCE, _MIN_SHARE * len(ages)):
        show = show_seconds if table.time.kind == "datetime" else show_value
        yield (
            f"Column {table.time.name!r}",
            f"gives its rows ages such as {show(np.median(far))}, where fit saw at most "
            f"{show(greatest)}. Check its unit, and the cutoff.",
        )


def show_values(
    field: Field, values: np.ndarray, is_odd: np.ndarray, ranges: np.ndarray, how: str
) -> str:
    """The rest of a sentence about a column with values out of range."""
    shown = np.array([*ranges, np.sort(values[is_odd])[is_odd.sum() // 2]])
    low, high, example = map(
        show_value, pd.to_datetime(shown, unit="s") if field.kind == "datetime" else shown
    )
    share = is_odd.sum() / (values == values).sum()
    return (
        f"has {share:.0%} of its values {how}outside the {low} to {high} that fit saw, such as "
        f"{example}."
    )
