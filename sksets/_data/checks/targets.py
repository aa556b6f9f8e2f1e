"""Guards on how a target lines up with its sets."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.guards import LONG_TABLE
from sksets._data.checks.identifiers import looks_like_key
from sksets._data.checks.order import check_order
from sksets._data.checks.warning import SAMPLED_ROWS, warn_of_data
from sksets._data.drift.bands import gross_rises
from sksets._data.drift.measures import outside
from sksets._data.drift.rules import MOST
from sksets._data.drift.summary import MIN_FITTED_GROUPS
from sksets._data.readers.arrays import native
from sksets._data.readers.times import as_compared
from sksets._data.store.categories import spell
from sksets._data.store.field import Field, Positions
from sksets._data.store.store import Store

_MIN_KEYS = 10
_MAX_OUTPUTS = 8  # of a target, that are compared with the columns
_PROBED_ROWS = 16  # are compared first, which rules out nearly every column


def check_target_alignment(store: Store, y: Any, name: str = "y") -> None:
    """Refuse a pandas ``y`` that is indexed by the sets' ids in another order.

    For the target itself, also catch a long table or one bare set passed as a flat X.
    """
    shape = (len(y),) if isinstance(y, list | tuple) else getattr(y, "shape", ())
    check_order(store, y, name)
    if name != "y" or not store.flat or not shape or not isinstance(shape[0], int):
        return
    if shape[0] != len(store):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[len(store), shape[0]]}."
            f" X has {len(store)} rows and y has {shape[0]}. {LONG_TABLE}"
        )
    if store.named and len(shape) == 1:
        _warn_of_long_table(store, y)


def warn_of_order(store: Store, y: Any, name: str = "y") -> None:
    """For a `y` that is not trained on."""
    check_order(store, y, name, refuse=False)


def _warn_of_long_table(store: Store, y: Any) -> None:
    """Warn when the target is constant within the many repeated values of a column."""
    candidates = [f for _, f in store.columns if f.source == "integer" or f.kind == "category"]
    if not candidates or np.ndim(y) != 1:
        return
    targets = pd.Series(pd.factorize(native(np.asarray(y)))[0])
    for field in candidates:
        values = field.read(store.tables[0].positions())
        if not _MIN_KEYS <= len(pd.unique(values)) <= len(values) / 2 or looks_like_key(
            field, values
        ):
            continue
        lowest, highest = targets.groupby(values, dropna=False).agg(["min", "max"]).to_numpy().T
        # A number that merely predicts y changes it at few thresholds; a key, all the time.
        by_thresholds = 0 if field.kind == "category" else len(lowest) / 4
        if (lowest == highest).all() and np.count_nonzero(np.diff(lowest)) > by_thresholds:
            warn_of_data(
                f"Column {field.name!r} looks like the key of a long table: its values repeat, "
                f"and y never varies within one. {LONG_TABLE}"
            )
            return


def warn_of_leak(store: Store, y: np.ndarray, name: Any) -> None:
    """A column that equals the target, or that has its `name` and only recodes it."""
    if not store.named or store.folder is not None:
        return
    targets = [own for own in y.reshape(len(y), -1).T[:_MAX_OUTPUTS] if len(pd.unique(own)) > 1]
    # The rows of a history hold the target's past, and a lone row may well be the answer.
    has_copies = store.flat or (store.cutoffs is None and store.sizes.max() > 1)
    for table in store.all_tables if has_copies else [store.features]:
        probes, (positions, owners) = table.spaced(_PROBED_ROWS), table.spaced(SAMPLED_ROWS)
        for field in table.fields_of("number", "category"):
            if any(
                _is_copy(field, *probes, own, name)
                and _is_copy(field, positions, owners, own, name)
                and len(pd.unique(own[owners])) > 1
                and (field.name == name or len(store) >= _MIN_KEYS)
                for own in targets
            ):
                warn_of_data(
                    f"Column {field.name!r} of X is the target, so a model would only copy it. "
                    f"Leave it out of X, for example with group_sets(..., target={field.name!r})."
                )


def _is_copy(
    field: Field, positions: Positions, owners: np.ndarray, y: np.ndarray, name: Any
) -> bool:
    is_present = ~field.is_missing(positions)
    if 2 * is_present.sum() <= len(is_present):
        return False
    values, expected = field.read(positions)[is_present], y[owners][is_present]
    if field.name == name:
        return np.array_equal(pd.factorize(values)[0], pd.factorize(expected)[0])
    if field.kind == "category":
        pairs = zip(values.tolist(), expected.tolist(), strict=True)
        return all(field.levels[code] == spell(own) for code, own in pairs)
    return expected.dtype.kind in "biuf" and bool(np.equal(*as_compared(values, expected)).all())


def check_validation_target(y: np.ndarray, y_val: np.ndarray) -> None:
    """Warn if most of `y_val` is out of the range of `y`. Both are (n_sets, n_outputs)."""
    low, high = y.min(0), y.max(0)
    shares = outside(y_val, np.stack([low, high])).mean(0)
    by_chance = np.array(2 / (len(y) + 1))  # how often one more set is the least or the most
    rises = gross_rises(shares, by_chance, np.array(len(y_val)), MOST)
    if len(y) >= MIN_FITTED_GROUPS and rises.any():
        j = rises.argmax()
        warn_of_data(
            f"y_val has {shares[j]:.0%} of its values outside the {low[j]:g} to {high[j]:g} of y. "
            "Transform it as y was: TransformedTargetRegressor does not."
        )
