"""A table of how far each input, and the prediction, have moved since fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.schema import Schema
from sksets._data.drift.bands import Band
from sksets._data.drift.measures import MISSING, OUTSIDE, Numbers
from sksets._data.drift.samples import (
    LATEST,
    REPEATS,
    SIZE,
    SPAN,
    THOROUGH,
    Sample,
    group_numbers,
    value_fields,
)
from sksets._data.drift.summary import Summary, periods
from sksets._data.reading import read_for_predict
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS, Store
from sksets._data.store.table import Table, spaced

_PREDICTED_SETS = 4096
_DAY = 86_400  # seconds

Rows = Iterator[tuple[str, Any, Any, float]]  # a name, what is typical in fit and now, the distance


def summarise_predictions(predictions: np.ndarray, sets: Store) -> Numbers:
    """`predictions` are (n_sets, n_outputs) probabilities or values."""
    groups = group_numbers(sets)
    seen = Numbers.fit(predictions, groups.max() + 1)
    # They may be few, so the band allows for their own chance.
    error = np.sqrt(seen.band.low * (1 - seen.band.low) / (groups.max() + 1), dtype=np.float32)
    for period in periods(sets):
        seen.band.widen(seen.shares(predictions[period], len(np.unique(groups[period]))))
    seen.band = Band(seen.band.low - error, seen.band.high + error)
    return seen


def drift_table(
    X: Any, schema: Schema, owner: str, predict: Callable[[Store], np.ndarray] | None
) -> pd.DataFrame:
    """`predict` gives what `summarise_predictions` took. An encoder has none."""
    if not any(len(seen.extents.edges) for seen in schema.summaries.values()):
        raise ValueError(
            "An older sksets fitted this model, so it holds no record of its training sets to "
            "compare with. Fit it again, and export it again if it is served."
        )
    store = read_for_predict(X, schema, owner=owner, name=None)
    groups = group_numbers(store)
    rows = [
        row
        for table in store.all_tables
        if table.name in schema.summaries
        for row in _table_rows(table, store, groups, schema.summaries[table.name])
    ]
    names = [*store.names, *map(_size_name, store.tables)]
    if predict is not None and schema.predictions is not None:
        sets = spaced(len(store), _PREDICTED_SETS)
        rows += _prediction_rows(predict(store.take(sets)), groups[sets], schema.predictions)
        names.append("(prediction)")

    report = pd.DataFrame(rows, columns=["name", "fit", "now", "distance"])
    # Of a vector's components, and of the outputs, the one that moved most stands for them all.
    report = report.sort_values("distance", ascending=False, kind="stable")
    report = report.drop_duplicates("name").set_index("name").reindex(names).rename_axis(None)
    report["distance"] = report["distance"].astype(float).fillna(0.0)
    return report.sort_values("distance", ascending=False, kind="stable")


def _table_rows(table: Table, store: Store, groups: np.ndarray, seen: Summary) -> Rows:
    sample = Sample.take(table, groups, THOROUGH)
    values, shares, band = seen.compare_values(table, store, sample)
    distances = np.delete(band.distances(shares), OUTSIDE, axis=0).max(0)
    typical = zip(seen.values.medians, _medians(values), strict=True)
    for field, medians, distance in zip(value_fields(table), typical, distances, strict=True):
        before, now = (_as_value(median, field) for median in medians)
        yield field.name, before, now, distance

    for j, field in enumerate(table.fields_of("category")):
        levels, draws = seen.categories[j], seen.draws(sample, j, THOROUGH)
        codes = draws.codes[draws.codes >= 0]
        commonest = draws.levels[np.bincount(codes).argmax()] if len(codes) else None
        distance = levels.band.distances(levels.shares(draws)).max()
        yield field.name, next(iter(levels.known), None), commonest, distance

    if table is not store.features:
        yield from _extent_rows(table, store, groups, seen)


def _extent_rows(table: Table, store: Store, groups: np.ndarray, seen: Summary) -> Rows:
    values, shares, band = seen.compare_extents(table, store, groups, THOROUGH)
    by_region = band.distances(shares)
    distances, before, now = by_region[:OUTSIDE].max(0), seen.extents.medians, _medians(values)
    of_sizes = max(distances[SIZE], distances[REPEATS], by_region[MISSING, SIZE])
    yield _size_name(table), before[SIZE], np.nan_to_num(now[SIZE]), of_sizes
    if table.time is not None:
        unit = _DAY if table.time.kind == "datetime" else 1
        of_ages = max(distances[LATEST], distances[SPAN])
        yield table.time.name, before[LATEST] / unit, now[LATEST] / unit, of_ages


def _prediction_rows(predictions: np.ndarray, groups: np.ndarray, seen: Numbers) -> Rows:
    shares = seen.shares(predictions, len(np.unique(groups)))
    distances = seen.band.distances(shares)[:OUTSIDE].max(0)
    for before, now, distance in zip(seen.medians, _medians(predictions), distances, strict=True):
        yield "(prediction)", before, now, distance


def _size_name(table: Table) -> str:
    return "(size)" if table.name == ELEMENTS else f"{table.name}.(size)"


def _medians(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values, dtype=float).median().to_numpy()


def _as_value(median: float, field: Field) -> Any:
    if field.kind == "datetime":
        moment = pd.to_datetime(np.round(median), unit="s", utc=bool(field.zone))
        return moment.tz_convert(field.zone) if field.zone else moment
    return pd.to_timedelta(median, unit="s") if field.kind == "duration" else median
