"""Refusing a pandas object that holds the sets' ids in another order, however it writes them."""

import datetime as dt
from collections.abc import Iterable
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.arrays import native
from sksets._data.store.categories import spell
from sksets._data.store.store import Store

_MAX_PERMUTED_LEVELS = 4


class _Comparison(NamedTuple):
    differs: np.ndarray  # for each set, whether the index has another key in its place
    is_stored: np.ndarray  # whether the index's key there is an id, perhaps of a set out of view
    is_in_view: np.ndarray


def check_order(store: Store, y: Any, name: str, refuse: bool = True) -> None:
    """Refuse a `y` whose index has mostly the sets' ids, but not in their places.

    Warn instead if the index may hold positions, or if `refuse` is off.
    """
    if not isinstance(y, pd.Series | pd.DataFrame) or len(y) != len(store) or not store.has_ids:
        return
    index = y.index
    if index.dtype == store.ids.dtype and index.equals(store.ids):
        return
    theirs, ours = _levels(index), _levels(store.features.labels)
    if store.cutoffs is not None and len(theirs) == len(ours) - 1:
        ours = ours[:-1]  # under an index of the keys alone, the sets count by their keys alone
        if theirs[0].dtype.kind in "iu" and len(theirs) == 1 and index.name != ours[0].name:
            return  # probably positions
    found = [_compare(own, ours, store.features.starts) for own in _arrangements(theirs, ours)]
    if not found or not all(comparison.differs.any() for comparison in found):
        return
    best = max(found, key=lambda comparison: comparison.is_stored.sum())
    are_ids = _are_ids(best, theirs, ours, store)
    # A default index has no name, so one with a name of its own is more likely a key.
    if not are_ids and not (index.name is not None and best.is_in_view.all()):
        return
    position = int(best.differs.argmax())
    label = native(index)[position : position + 1].tolist()[0]
    message = (
        f"The index of {name} holds the sets' ids in another order: position {position} is "
        f"{label!r} in {name}, but set {store.name_set(position)} in X. Give it the keys as "
        f"X.ids has them and align it with {name}.loc[X.ids], or pass {name}.to_numpy() if it "
        "is already in the order of the sets."
    )
    if are_ids and refuse:
        raise ValueError(message)
    warn_of_data(message)


def _levels(index: pd.Index) -> list[pd.Index]:
    if index.dtype == object and index.nlevels == 1 and all(isinstance(k, tuple) for k in index):
        index = pd.MultiIndex.from_tuples(index.tolist())
    return [native(index.get_level_values(j)) for j in range(index.nlevels)]


def _arrangements(theirs: list[pd.Index], ours: list[pd.Index]) -> Iterable[Iterable[pd.Index]]:
    """The ways in which their levels may stand for ours: by name, or else in any order."""
    by_name, names = {level.name: level for level in theirs}, [level.name for level in ours]
    if None not in names and set(names) <= set(by_name):
        return [[by_name[name] for name in names]]
    if len(theirs) != len(ours):
        return []
    return permutations(theirs) if len(theirs) <= _MAX_PERMUTED_LEVELS else [theirs]


def _compare(theirs: Iterable[pd.Index], ours: list[pd.Index], rows: np.ndarray) -> _Comparison:
    """`ours` holds all the stored ids, and `rows` the places of the sets in view among them."""
    # Give each distinct key of both sides one number, by folding in a level at a time.
    keys = np.zeros(len(rows) + len(ours[0]), np.int64)
    for pair in zip(theirs, ours, strict=True):
        are_integers = pair[0].dtype.kind == pair[1].dtype.kind == "i" and not pair[0].hasnans
        codes = pd.factorize(np.concatenate(pair if are_integers else [*map(_spelled, pair)]))[0]
        keys = pd.factorize(keys * len(keys) + codes)[0]
    given, stored = keys[: len(rows)], keys[len(rows) :]
    return _Comparison(given != stored[rows], np.isin(given, stored), np.isin(given, stored[rows]))


def _spelled(level: pd.Index) -> np.ndarray:
    """One text for 1, 1.0 and "001", and one for a date as a date, a timestamp or ISO text."""

    def text(key: Any) -> str:
        if isinstance(key, pd.Period):
            key = key.to_timestamp()
        if isinstance(key, dt.date | np.datetime64):
            moment = pd.Timestamp(key)
            return str(moment.tz_convert(None) if moment.tz else moment).removesuffix(" 00:00:00")
        spelled = spell(key)
        return spelled.lstrip("0") if spelled.isdecimal() else spelled

    codes, distinct = level.factorize(use_na_sentinel=False)
    return np.array([text(key) for key in distinct.tolist()], object)[codes]


def _are_ids(
    found: _Comparison, theirs: list[pd.Index], ours: list[pd.Index], store: Store
) -> bool:
    index = theirs[0]
    is_named = index.name is not None and index.name == ours[0].name
    if theirs[1:] or index.dtype.kind not in "iu" or is_named:
        # A fold of a pandas X knows only its own ids, and so only most of those of y.
        return bool(found.is_stored.mean() > 0.5)
    # Integers may be the positions of a default index, before or after splits and shuffles.
    labels = index.to_numpy()
    places = (np.arange(len(labels)), *store.lineage)
    if not found.is_stored.all() or any(np.array_equal(labels, own) for own in places):
        return False
    is_traced = ours[0].dtype.kind in "iuf"  # only then does the store keep its lineage
    return bool((is_traced and found.is_in_view.all()) or labels.max() > len(ours[0]))
