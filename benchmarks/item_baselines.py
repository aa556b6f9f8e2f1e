"""Baselines for histories that turn on their items: LightGBM and a linear model, on counts.

The item column is the one that the sets name as a candidate, or else the category of the largest
table that has the most levels of one word.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from history_baselines import BASELINES, as_numbers, windowed_features
from history_tasks import HistoryTask
from scipy.sparse import csr_matrix, hstack
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

FADING_QUANTILE = 0.25  # of the ages, at which a faded count has fallen to 1/e


class Features(NamedTuple):
    for_trees: csr_matrix | np.ndarray
    for_linear: csr_matrix


def item_features(task: HistoryTask) -> Features:
    table = max(task.tables.values(), key=len)
    candidates = [name for name in task.sets if name in table and name != "key"]
    column = candidates[0] if candidates else _item_column(table)
    codes, levels = table[column].factorize()
    rows = pd.DataFrame({"key": table["key"], "time": as_numbers(table["time"]), "item": codes})
    # Candidates share their history, which is summarised once.
    history = task.sets.groupby(["key", "cutoff"], sort=False).ngroup().to_numpy()
    once = task.sets.drop_duplicates(["key", "cutoff"], ignore_index=True).drop(columns=candidates)
    windowed = windowed_features(HistoryTask(task.name, task.tables, once))[history]

    cutoffs = pd.DataFrame({"key": once["key"], "cutoff": as_numbers(once["cutoff"])})
    pairs = cutoffs.reset_index(names="set").merge(rows[codes >= 0], on="key")
    pairs = pairs.assign(age=pairs["cutoff"] - pairs["time"]).query("age > 0")
    pairs["faded"] = np.exp(-pairs["age"] / pairs["age"].quantile(FADING_QUANTILE))
    cells = pairs.groupby(["set", "item"]).agg(
        count=("age", "size"), faded=("faded", "sum"), age=("age", "min")
    )
    if not candidates:
        places = tuple(cells.index.get_level_values(j) for j in (0, 1))
        counts, faded = (
            csr_matrix((cells[name], places), (len(once), len(levels)), np.float32)
            for name in ("count", "faded")
        )
        tf_idf = TfidfTransformer(sublinear_tf=True).fit(counts[task.train]).transform(counts)
        return Features(hstack([csr_matrix(windowed), counts, faded], "csr"), tf_idf)

    item = levels.get_indexer(task.sets[column])
    own = cells.reindex(pd.MultiIndex.from_arrays([history, item])).fillna({"count": 0, "faded": 0})
    n_rows = np.bincount(pairs["set"], minlength=len(once))[history]
    popularity = np.bincount(codes[codes >= 0])[item]
    names = pd.get_dummies(item).to_numpy(np.float32)
    share = own["count"] / np.maximum(n_rows, 1)
    logs = np.log1p(np.column_stack([own["count"], own["faded"], n_rows]))
    for_trees = np.column_stack([windowed, own, share, popularity, names])
    return Features(for_trees, csr_matrix(np.column_stack([logs, names])))


def _item_column(table: pd.DataFrame) -> str:
    levels = {name: column.dropna().unique() for name, column in table.items()}
    texts = {name: pd.Series(own) for name, own in levels.items() if isinstance(own[0], str)}
    short = {name: own for name, own in texts.items() if own.str.split().str.len().mean() < 3}
    return max((name for name in short if name != "key"), key=lambda name: len(short[name]))


def _lightgbm(task: HistoryTask, features: Features, seed: int) -> Callable[[], np.ndarray]:
    return BASELINES["lightgbm"](task, features.for_trees, seed)


def _linear(task: HistoryTask, features: Features, seed: int) -> Callable[[], np.ndarray]:
    X = features.for_linear
    model = LogisticRegression(max_iter=1000).fit(X[task.train], task.y[task.train])
    return lambda: model.predict_proba(X[task.test])[:, 1]


ITEM_BASELINES = {"lightgbm": _lightgbm, "linear": _linear}
