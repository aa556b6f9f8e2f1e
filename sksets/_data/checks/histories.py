"""Guards on tables, times and cutoffs."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from sksets._data.checks.warning import SAMPLED_ROWS, warn_of_data
from sksets._data.store.store import Store, describe_table
from sksets._data.store.table import rows_per_chunk
from sksets._data.store.times import as_moments

_CUTOFF_NAME = re.compile(
    r"cut.?off|(?<![a-z])as.?of|snapshot|(reference|prediction|scoring).?(date|time)", re.I
)


def warn_of_later_dates(store: Store) -> None:
    """A date after the cutoff shows that a row was changed later, so it can leak the future."""
    if not isinstance(store.cutoffs, pd.DatetimeIndex):
        return
    for table in store.all_tables:
        for field in table.fields_of("datetime"):
            cutoffs = as_moments(store.cutoffs if field.zone else store.cutoffs.tz_localize(None))
            for chunk in table.chunks(rows_per_chunk(1)):
                late = field.read(chunk.positions) > cutoffs[chunk.owners]
                if late.any():
                    warn_of_data(
                        f"Column {field.name!r} of {describe_table(table.name)} holds dates after "
                        f"the cutoff, for example in set "
                        f"{store.name_set(int(chunk.owners[late.argmax()]))}. Unless they were "
                        "known in advance, they leak the future. Leave the column out with `drop`, "
                        "or make it the time of a table of its own."
                    )
                    break


def warn_of_cutoff_in_key(store: Store, keys: list[Hashable]) -> None:
    """A date in the key joins rows to sets, but cuts nothing and never reaches the model."""
    for position, key in enumerate(keys if len(keys) > 1 else ()):
        dates = store.ids.get_level_values(position)
        if isinstance(dates, pd.DatetimeIndex) and (
            _CUTOFF_NAME.search(str(key)) or _rows_come_before(store, as_moments(dates))
        ):
            warn_of_data(
                f"The date column {key!r} of `sets` looks like a cutoff, but it is in `by`, where "
                "it removes no later rows and never reaches the model. Take it out of `by`, and "
                f"pass time=<the rows' date column> and cutoff={key!r}."
            )


def warn_of_unused_cutoff(store: Store) -> None:
    """For sets with no column as their cutoff. If one was meant, they hold their future too."""
    kinds = {field.kind for table in store.tables for field in table.columns}
    for table, field in store.columns:
        name = field.name.removeprefix(f"{table.name}.")
        if field is table.time or field.kind not in ("datetime", "number"):
            continue
        # A looser name is taken for a cutoff only where it has other times to cut.
        has_times = store.is_history or (field.kind == "datetime" and "datetime" in kinds)
        may_cut = has_times and table is store.features and store.cutoffs is None
        if name.lower() == "cutoff" or (may_cut and _CUTOFF_NAME.search(name)):
            warn_of_data(
                f"Column {field.name!r} of {describe_table(table.name)} looks like a cutoff, but "
                f"it is read as a feature, and no later rows are removed. Pass cutoff={name!r}, "
                "with `time` and that column in `sets`, or rename it."
            )


def _rows_come_before(store: Store, dates: np.ndarray) -> bool:
    """Whether over a quarter of some column's dates lie over a day before their set's.

    Where the key is merely the day or the month of its rows, they come after it.
    """
    for table in store.tables:
        positions, owners = table.spaced(SAMPLED_ROWS)
        day_before = dates[owners] - np.timedelta64(1, "D")
        columns = (field.read(positions) for field in table.columns if field.kind == "datetime")
        if any(np.sum(column < day_before) > len(owners) / 4 for column in columns):
            return True
    return False


def check_candidates(store: Store) -> None:
    """Sets may share a key and a cutoff, but then they must differ in a set-level feature."""
    if not store.ids.duplicated().any():
        return
    traits = list(store.ids.codes)
    for field in store.features.fields:
        values = field.read()
        traits += list(values.astype(float).T) if field.kind == "vector" else [values]
    repeated = pd.DataFrame(dict(enumerate(traits))).duplicated().to_numpy()
    if repeated.any():
        raise ValueError(
            f"`sets` has a repeated key and cutoff in {list(store.ids.names)} whose rows are equal "
            f"in every feature, such as {store.name_set(repeated.argmax())}. Remove the repeats, "
            "for example with drop_duplicates, or keep a column that tells the candidates apart."
        )
