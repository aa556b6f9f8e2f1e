"""Windowed group-by features of each table, followed by a tabular model.

Topics, common levels and windows are chosen on all rows, which slightly favours these baselines.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from history_tasks import HistoryTask
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

WINDOW_QUANTILES = (0.12, 0.4)
LAST_ROWS = 5
LEVELS = 20
TOPICS = 12
TEXT_VALUES, TEXT_WORDS = 500, 3  # text has more distinct values, and more words in each


def windowed_features(task: HistoryTask) -> np.ndarray:
    """A row per set, with NaN where a window is empty."""
    sets = task.sets
    parts = [encoded(sets.drop(columns=["key", "target", "fold"]))]
    for table in task.tables.values():
        parts += _table_features(table, sets)
    features = np.column_stack([part.reindex(sets.index).to_numpy(np.float32) for part in parts])
    return features[:, varies(features[task.train])]


def varies(features: np.ndarray) -> np.ndarray:
    """A mask of the columns that have two values, or a value and a gap."""
    missing = np.isnan(features)
    has_gaps = missing.any(0) & ~missing.all(0)
    return (np.fmin.reduce(features) < np.fmax.reduce(features)) | has_gaps


def _table_features(table: pd.DataFrame, sets: pd.DataFrame) -> list[pd.DataFrame | pd.Series]:
    table = table.sort_values("time", kind="stable", ignore_index=True)
    rows = pd.DataFrame(
        {"key": table["key"], "time": as_numbers(table["time"]), "row": table.index}
    )
    cutoffs = pd.DataFrame({"key": sets["key"], "cutoff": as_numbers(sets["cutoff"])})
    pairs = cutoffs.reset_index(names="set").merge(rows, on="key")
    pairs = pairs[pairs["time"] < pairs["cutoff"]].sort_values(["set", "row"], ignore_index=True)
    owner, age = pairs["set"], pairs["cutoff"] - pairs["time"]

    ages = age.groupby(owner)
    gaps = -ages.diff()
    parts = [
        ages.agg(["min", "max", "mean", "std", "nunique"]),
        gaps[gaps > 0].groupby(owner).agg(["mean", "std", "max", "last"]),
    ]
    values = encoded(table.drop(columns=["key", "time"]))
    values = values.take(pairs["row"]).reset_index(drop=True)
    everything = values.groupby(owner)
    parts += [everything.min(), everything.max(), everything.std()]

    windows = (age <= limit for limit in age.quantile(WINDOW_QUANTILES))
    for grouped in (everything, *(values[kept].groupby(owner[kept]) for kept in windows)):
        totals = grouped.size(), grouped.sum()
        parts += [grouped.mean(), *(total.reindex(sets.index, fill_value=0) for total in totals)]
    from_latest = ages.cumcount(ascending=False)
    for kept in (from_latest < LAST_ROWS, from_latest == 0):
        grouped = values[kept].groupby(owner[kept])
        parts += [grouped.size(), grouped.mean()]
    return parts


def as_numbers(column: pd.Series) -> pd.Series:
    """Floats, with dates in days."""
    if is_datetime64_any_dtype(column):
        return (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    return column.astype(float)


def encoded(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers as they are, categories as flags, and text as topics."""
    blocks = [np.empty((len(frame), 0), np.float32)]
    for _, column in frame.items():
        if is_numeric_dtype(column) or is_datetime64_any_dtype(column):
            blocks.append(as_numbers(column).to_numpy(np.float32)[:, None])
            continue
        codes, levels = column.factorize()
        levels = levels.astype(str)
        if len(levels) > TEXT_VALUES and np.mean(levels.str.split().str.len()) > TEXT_WORDS:
            words = TfidfVectorizer(min_df=2).fit_transform([*levels, ""])  # code -1 is the last
            topics = TruncatedSVD(TOPICS, random_state=0).fit_transform(words)
            blocks.append(topics.astype(np.float32)[codes])
        else:
            common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:LEVELS]
            blocks.append(codes[:, None] == common)
    return pd.DataFrame(np.hstack(blocks), index=frame.index)


def make_lightgbm(task: HistoryTask, seed: int) -> Any:
    import lightgbm

    model = lightgbm.LGBMRegressor if task.kind == "regression" else lightgbm.LGBMClassifier
    return model(
        n_estimators=300,
        num_leaves=15,
        learning_rate=0.03,
        colsample_bytree=0.3,
        min_child_samples=30,
        n_jobs=1,
        random_state=seed,
        verbose=-1,
    )


def _trees(task: HistoryTask, seed: int) -> Any:
    columns = 0.15 if task.kind == "regression" else "sqrt"
    trees = ExtraTreesRegressor(150, min_samples_leaf=8, max_features=columns, random_state=seed)
    return make_pipeline(SimpleImputer(), trees)


def _linear(task: HistoryTask, seed: int) -> Any:
    ranks = QuantileTransformer(n_quantiles=min(200, int(task.train.sum())), random_state=seed)
    if task.kind == "regression":
        return make_pipeline(
            ranks, SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(0, 5, 11))
        )
    return make_pipeline(ranks, SimpleImputer(), LogisticRegression(C=0.05, max_iter=2000))


def fit_baseline(
    make: Callable[[HistoryTask, int], Any], task: HistoryTask, features: np.ndarray, seed: int
) -> Callable[[], np.ndarray]:
    """Fit on the training sets, and return what predicts the test sets for `task.score`."""
    y = task.y if task.kind == "regression" else np.unique(task.y, return_inverse=True)[1]
    model = make(task, seed).fit(features[task.train], y[task.train])

    def predict() -> np.ndarray:
        if hasattr(model, "predict_proba"):
            return model.predict_proba(features[task.test])[:, 1]
        return model.predict(features[task.test])

    return predict


BASELINES = {
    "lightgbm": partial(fit_baseline, make_lightgbm),
    "trees": partial(fit_baseline, _trees),
    "linear": partial(fit_baseline, _linear),
}
