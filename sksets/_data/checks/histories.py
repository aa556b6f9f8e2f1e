"""Refusing sets that can see their future."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.warning import ENOUGH
from sksets._data.parsing.texts import parse_exactly
from sksets._data.readers.columns import read_column
from sksets._data.readers.times import with_codes_read
from sksets._data.store.field import Field
from sksets._data.store.store import Store, describe_table
from sksets._data.store.table import Table, bare_name
from sksets._data.store.times import DAY, as_moments, on_one_scale

_CUTOFF_NAME = re.compile(
    r"cut.?off|(?<![a-z])as.?of|snapshot|(reference|prediction|scoring|label|anchor).?(date|time)",
    re.I,
)
_DATE = re.compile(r"\d[-/. ]\w+[-/., ]+\d|\d{4}")  # text without this is not worth parsing
# Real tables have strays, such as a user who joined a moment after posting. Fewer sets than this,
# or a smaller share of them, cannot move a score.
_MIN_LATE_SETS, STRAY_SHARE = 5, 0.02
_BEFORE_ALL = np.datetime64("0001-01-01", "us")
_NEVER = np.datetime64("2200-01-01", "us")  # later dates, such as 9999-12-31, stand for "none"
_SAMPLED_ROWS = 10_000
_TIME_KINDS = ("datetime", "number", "category")


def check_late_dates(store: Store, names: Collection[str]) -> None:
    """A date after the cutoff shows that a row was changed later. Only `names` are looked at."""
    if not isinstance(store.cutoffs, pd.DatetimeIndex) or is_allowed("late_dates"):
        return
    for table, field in store.columns:
        if field.name not in names or field.kind != "datetime" or field is table.time:
            continue
        cutoffs = as_moments(store.cutoffs if field.zone else store.cutoffs.tz_localize(None))
        latest = _latest_dates(table, field)
        late = np.flatnonzero(latest > cutoffs)
        # Candidates share their id, and so count once.
        if not len(late) or store.ids[late].nunique() < _MIN_LATE_SETS:
            continue
        if len(late) > STRAY_SHARE * np.count_nonzero(latest > _BEFORE_ALL):
            refuse(
                "late_dates",
                f"Column {field.name!r} of {describe_table(table.name)} holds dates after the "
                f"cutoff in {len(late):,} sets, such as {store.name_set(late[0])}. Unless they "
                "were known in advance, they leak the future, and so would a gap in their place. "
                "Leave the column out with `drop`, or make it the time of a table of its own.",
            )


def _latest_dates(table: Table, dates: Field) -> np.ndarray:
    """Of each set, at a cost that does not grow with the number of sets that hold a row.

    Each round doubles the length of the runs whose latest date is known. Two such runs, one from
    each end, cover any set that is between one and two times as long.
    """
    rows, _, starts = table.union()
    of_runs = dates.read(rows.positions())
    of_runs = np.where(of_runs < _NEVER, of_runs, _BEFORE_ALL)
    latest = np.full(len(starts), _BEFORE_ALL)
    for length in 2 ** np.arange(int(table.sizes.max(initial=0)).bit_length()):
        sets = np.flatnonzero(table.sizes // length == 1)
        last_starts = starts[sets] + table.sizes[sets] - length
        latest[sets] = np.maximum(of_runs[starts[sets]], of_runs[last_starts])
        of_runs = np.maximum(of_runs[:-length], of_runs[length:])
    return latest


def check_cutoff_in_key(store: Store) -> None:
    """A date in the key joins rows to sets, but cuts nothing.

    One that is not named like a cutoff is mostly the day or the month of its rows. It is taken for
    a cutoff only where many rows lie over a day before it, and more than strays a day after.
    """
    for position, key in enumerate(store.ids.names if store.ids.nlevels > 1 and len(store) else ()):
        is_named = bool(_CUTOFF_NAME.search(str(key)))
        if not is_named and (len(store) < ENOUGH or not _holds_dates(store.ids.levels[position])):
            continue
        cutoffs = read_column(store.ids.get_level_values(position).to_series(), str(key))
        margin, before, after = (0, 0, 0) if is_named else (DAY, 1 / 4, STRAY_SHARE)
        delays = row_delays(store, as_times(cutoffs))
        if any(np.mean(d < -margin) > before and np.mean(d >= margin) > after for d in delays):
            refuse(
                "unused_cutoff",
                f"The column {key!r} looks like a cutoff, but it is in `by`, where it removes no "
                "later rows, so the sets would hold their future. Take it out of `by`, and pass "
                f"time=<the rows' date column> and cutoff={key!r}, with that column in `sets`.",
            )


def check_unused_cutoff(store: Store) -> None:
    """Refuse a feature that is named like a cutoff, where it would have cut some rows."""
    for table, field in store.columns:
        name = bare_name(table, field)
        # A looser name, such as "as_of", counts only in `sets` and where no cutoff was given.
        is_exact = name.lower() == "cutoff"
        is_loose = table is store.features and store.cutoffs is None and _CUTOFF_NAME.search(name)
        if not (is_exact or is_loose) or field is table.time or not table.n_rows:
            continue
        cutoffs = as_times(field.holding(field.read(table.starts.clip(max=table.n_rows - 1))))
        has_dates = cutoffs.kind == "datetime"
        if not (is_exact or has_dates or store.is_history):
            continue
        delays = row_delays(store, cutoffs)
        # If the rows' time was dropped, nothing shows that they had been cut.
        is_unknown = is_exact and has_dates and not delays and store.sizes.any()
        if is_unknown or any((own < 0).any() and (own >= 0).any() for own in delays):
            refuse(
                "unused_cutoff",
                f"Column {field.name!r} of {describe_table(table.name)} looks like a cutoff, but "
                "it is read as a feature, so the sets would hold their future. Pass "
                f"cutoff={name!r}, with `time` and that column in `sets`, or rename it.",
            )


def row_delays(store: Store, cutoffs: Field) -> list[np.ndarray]:
    """For each column that may date the rows, how long after their set's cutoff some rows lie."""
    delays = []
    for table in store.tables if cutoffs.kind in ("datetime", "number") else ():
        positions, owners = table.spaced(_SAMPLED_ROWS)
        for field in [table.time] if table.time else table.fields_of(*_TIME_KINDS):
            times = as_times(field.holding(field.read(positions)))
            if len(owners) and times.kind == cutoffs.kind and field.name != cutoffs.name:
                delays.append(on_one_scale(times.read()) - on_one_scale(cutoffs.read(owners)))
    return delays


def _holds_dates(level: pd.Index) -> bool:
    return level.dtype.kind == "M" or bool(re.match(r"\d{4}-\d\d-\d\d", str(level[0])))


def as_times(field: Field) -> Field:
    """As `group_sets` would read it as a time, or else as it is."""
    if any(map(_DATE.search, field.levels[:ENOUGH])):
        with suppress(ValueError):
            field = parse_exactly(field, "")
    return with_codes_read(field)
