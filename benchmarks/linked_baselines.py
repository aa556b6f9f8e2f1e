"""What a feature store computes from running sums, followed by a tabular model.

The cost of sksets is quoted against these features, so they do no needless work: each table is
sorted and summed once, and a window then takes one subtraction per set and column.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from history_baselines import BASELINES, as_numbers, encoded, fit_baseline, make_lightgbm, varies
from history_tasks import HistoryTask, key_columns

LAST_ROWS = (1, 5, 20, 100)
LAST_DAYS = (3 / 24, 1, 7, 90, 730)
MANY_SETS = 50_000  # over which LightGBM gets more and larger trees


def running_features(task: HistoryTask) -> np.ndarray:
    """A row per set, with NaN where a window is empty."""
    sets = task.sets
    own = sets.drop(columns=[*key_columns(sets), "cutoff", "target", "fold"])
    if sets["cutoff"].dtype.kind == "M":
        own = own.assign(cutoff=sets["cutoff"].dt.weekday)
    parts = [encoded(own).to_numpy(np.float32)]
    for name, key in task.by.items():
        parts += _table_features(task.tables[name], key, sets)
    return np.hstack(parts)


def _table_features(
    table: pd.DataFrame, key: list[str], sets: pd.DataFrame
) -> Iterator[np.ndarray]:
    """For each window: its count, the age of its first row, and the mean of each column."""
    both = pd.concat([table[key], sets[key]])
    codes = both.groupby(key, sort=False, dropna=False).ngroup().to_numpy()
    row_keys, set_keys = codes[: len(table)], codes[len(table) :]
    times, cutoffs = (as_numbers(column).to_numpy() for column in (table["time"], sets["cutoff"]))

    # One integer orders the rows by key and then by time, so one search finds an end of a window.
    distinct, ranks = np.unique(times, return_inverse=True)
    places = row_keys * (len(distinct) + 1) + ranks
    order = places.argsort(kind="stable")
    places, times = places[order], times[order]

    def first_from(moments: np.ndarray | float) -> np.ndarray:
        return places.searchsorted(set_keys * (len(distinct) + 1) + distinct.searchsorted(moments))

    firsts, stops = first_from(-np.inf), first_from(cutoffs)
    windows = [firsts, *(np.maximum(firsts, stops - n_rows) for n_rows in LAST_ROWS)]
    windows += [first_from(cutoffs - days) for days in LAST_DAYS]

    values = encoded(table.drop(columns=[*key, "time"])).to_numpy()[order]
    is_missing = np.isnan(values)
    has_gaps = is_missing.any(0)
    sums = _running(np.where(is_missing, 0, values))
    n_present = _running(~is_missing[:, has_gaps])
    sums_at_stop, present_at_stop = sums[stops], n_present[stops]
    for starts in windows:
        counts = stops - starts
        ages = np.where(counts > 0, cutoffs - times.take(starts, mode="clip"), np.nan)
        divisors = counts[:, None].repeat(values.shape[1], axis=1)
        divisors[:, has_gaps] = present_at_stop - n_present[starts]
        with np.errstate(invalid="ignore"):
            means = (sums_at_stop - sums[starts]) / divisors
        yield np.concatenate([counts[:, None], ages[:, None], means], axis=1, dtype=np.float32)


def _running(values: np.ndarray) -> np.ndarray:
    """The sums of the rows before each position."""
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=np.float64, out=sums[1:])
    return sums


def _make_lightgbm(task: HistoryTask, seed: int) -> Any:
    model = make_lightgbm(task, seed)
    if len(task.sets) > MANY_SETS:
        model.set_params(n_estimators=600, num_leaves=31)
    return model


def lightgbm(task: HistoryTask, seed: int) -> np.ndarray:
    return fit_baseline(_make_lightgbm, task, running_features(task), seed)()


def linear(task: HistoryTask, seed: int) -> np.ndarray:
    features = running_features(task)
    return BASELINES["linear"](task, features[:, varies(features[task.train])], seed)()


def own_key_alone(task: HistoryTask, seed: int) -> np.ndarray:
    tables = {name: task.tables[name] for name, key in task.by.items() if key == ["key"]}
    return lightgbm(replace(task, tables=tables), seed)


# Each goes from the raw tables to the predictions of the test sets.
LINKED_BASELINES = {"lightgbm": lightgbm, "linear": linear, "own key alone": own_key_alone}
