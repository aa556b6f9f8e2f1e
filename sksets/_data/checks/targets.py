"""Guards on how a target lines up with its sets."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.guards import long_table_advice, looks_like_key
from sksets._data.checks.order import check_order
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.arrays import native
from sksets._data.store.field import to_pandas
from sksets._data.store.store import Store

_MIN_KEYS = 10


def check_target_alignment(store: Store, y: Any, name: str = "y") -> None:
    """Refuse a pandas ``y`` that is indexed by the sets' ids in another order.

    For the target itself, also catch a long table or one bare set passed as a flat X, and a
    target that was left among the columns.
    """
    shape = (len(y),) if isinstance(y, list | tuple) else getattr(y, "shape", ())
    if not shape or not isinstance(shape[0], int):
        return
    if shape[0] != len(store):
        if name == "y" and store.flat:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"{[len(store), shape[0]]}. X has {len(store)} rows and y has {shape[0]}. "
                f"{long_table_advice()}"
            )
        return
    if isinstance(y, pd.Series | pd.DataFrame):
        check_order(store, y.index, name)
    if name == "y" and store.named and len(shape) == 1:
        if store.flat:
            _warn_of_long_table(store, y)
        elif isinstance(y, pd.Series):
            _warn_of_leak(store, native(y).reset_index(drop=True))


def warn_of_order(store: Store, y: Any, name: str = "y") -> None:
    """For a `y` that is not trained on."""
    if isinstance(y, pd.Series | pd.DataFrame) and len(y) == len(store):
        check_order(store, y.index, name, refuse=False)


def _warn_of_long_table(store: Store, y: Any) -> None:
    """Warn when the target is constant within the many repeated values of a column."""
    candidates = [f for _, f in store.columns if f.source == "integer" or f.kind == "category"]
    if not candidates or np.ndim(y) != 1:
        return
    targets, distinct = pd.factorize(native(np.asarray(y)))
    if len(distinct) < 2:
        return
    for field in candidates:
        values = field.read(store.tables[0].positions())
        codes, keys = pd.factorize(values, use_na_sentinel=False)
        if not _MIN_KEYS <= len(keys) <= len(codes) / 2 or looks_like_key(field, values):
            continue
        per_key = np.empty(len(keys), dtype=targets.dtype)
        per_key[codes] = targets
        # A number that merely predicts y changes it at few thresholds; a key, all the time.
        changes = np.count_nonzero(np.diff(per_key[np.argsort(keys)]))
        is_arbitrary = field.kind == "category" or changes > len(keys) / 4
        if is_arbitrary and np.array_equal(per_key[codes], targets):
            warn_of_data(
                f"Column {field.name!r} looks like the key of a long table: its values repeat, "
                f"and y never varies within one. {long_table_advice()}"
            )
            return


def _warn_of_leak(store: Store, y: pd.Series) -> None:
    if y.name not in store.names or store.folder is not None or y.nunique() < 2:
        return
    table, field = store.columns[store.names.index(y.name)]
    if table is not store.features and (store.sizes.max() <= 1 or store.cutoffs is not None):
        return
    values, expected = to_pandas(field, table.positions()), y.repeat(table.sizes)
    if np.array_equal(pd.factorize(values)[0], pd.factorize(expected)[0]):
        warn_of_data(
            f"Column {field.name!r} of X is the target, so a model would only copy it. Leave it "
            f"out of X, for example with group_sets(..., target={field.name!r})."
        )
