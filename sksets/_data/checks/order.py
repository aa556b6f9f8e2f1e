"""Refusing a pandas object that holds the sets' ids in another order, however it writes them."""

import datetime as dt
from itertools import islice, permutations
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.readers.arrays import native
from sksets._data.store.categories import spell
from sksets._data.store.hashing import hash_values
from sksets._data.store.store import Store

_MAX_ORDERS = 24  # all those of four parts


def check_order(store: Store, y: Any, name: str = "y") -> None:
    """Refuse a `y` whose index has mostly the sets' ids, but not in their places."""
    is_indexed = isinstance(y, pd.Series | pd.DataFrame) and len(y) == len(store)
    if not is_indexed or not store.has_ids or is_allowed("order"):
        return
    index = y.index
    if index.dtype == store.ids.dtype and index.equals(store.ids):
        return
    theirs, ours = _levels(index), _levels(store.features.labels)
    if store.cutoffs is not None and len(theirs) == len(ours) - 1:
        ours = ours[:-1]  # under an index of the keys alone, the sets count by their keys alone
        if theirs[0].dtype.kind in "iu" and len(theirs) == 1 and index.name != ours[0].name:
            return  # probably positions
    stored, *readings = _hashed(theirs, ours)
    in_view = stored[store.features.starts]
    if any((reading == in_view).all() for reading in readings):
        return
    given = max(readings, key=lambda reading: np.isin(reading, stored).sum())

    # A fold of a pandas X knows only its own ids, and so only most of those of y.
    is_stored, are_in_view = np.isin(given, stored), (np.sort(given) == np.sort(in_view)).all()
    are_ids = is_stored.mean() > 0.5
    if index.dtype.kind in "iu" and (index.name is None or index.name != ours[0].name):
        # Integers may be the positions of a default index, before or after splits and shuffles.
        # But a flat table's labels are such positions themselves, and it was they that moved.
        are_rows = store.flat and ours[0].name is None
        places = () if are_rows else (np.arange(len(index)), *store.lineage)
        are_places = any(np.array_equal(index, own) for own in places)
        is_traced = ours[0].dtype.kind in "iuf"  # only then does the store keep its lineage
        is_telling = (is_traced and are_in_view) or theirs[0].max() > len(stored)
        are_ids = is_stored.all() and is_telling and not are_places
    # A default index has no name, so one with a name of its own is more likely a key.
    if not are_ids and not (index.name is not None and are_in_view):
        return
    position = int((given != in_view).argmax())
    label = native(index)[position : position + 1].tolist()[0]
    what, ids = ("X's row labels", "X.index") if store.flat else ("the sets' ids", "X.ids")
    message = (
        f"The index of {name} holds {what} in another order: position {position} is {label!r} in "
        f"{name}, but {store.name_set(position)} in X. Give it the keys as {ids} has them and "
        f"align it with {name}.loc[{ids}], or pass {name}.to_numpy() if it is already in the "
        "order of X."
    )
    if name == "groups":  # of a SetArray, which takes no `allow`
        raise ValueError(message)
    refuse("order", message)


def _levels(index: pd.Index) -> list[pd.Index]:
    if index.dtype == object and index.nlevels == 1 and all(isinstance(k, tuple) for k in index):
        index = pd.MultiIndex.from_tuples(index.tolist())
    return [native(index.get_level_values(j)) for j in range(index.nlevels)]


def _hashed(theirs: list[pd.Index], ours: list[pd.Index]) -> list[np.ndarray]:
    """A number for each of our keys, and then for each of theirs, in every way to read them.

    The parts of a key are matched by name. Without names they may come in any order.
    """
    by_name = {level.name: level for level in theirs if level.name is not None}
    is_named = all(level.name in by_name for level in ours)
    theirs = [by_name[level.name] for level in ours] if is_named else theirs
    are_integers = all(level.dtype.kind == "i" and not level.hasnans for level in theirs + ours)
    orders = [theirs] if is_named else islice(permutations(theirs), _MAX_ORDERS)
    found = []
    for levels in (ours, *orders):
        parts = [level.to_numpy(np.int64) if are_integers else _spelled(level) for level in levels]
        found.append(hash_values(*map(pd.util.hash_array, parts)))
    return found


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
