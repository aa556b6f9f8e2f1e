"""Learning a table's encoder from the training sets, in bounded memory."""

from typing import cast

import numpy as np

from sksets._data import SAMPLED_CELLS, Field, Store, Table, bare_name, rows_per_chunk
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import Scores
from sksets._encoding.kinds.categories import CategoryEncoder
from sksets._encoding.level_scales import fit_level_scales
from sksets._encoding.moments import Moments
from sksets._encoding.scaling import NumberScaler
from sksets._encoding.table import TableEncoder, own_columns, read_unscaled

# Ranks, and which columns are missing together, are learned from a sample of the rows.
_MIN_SAMPLE_ROWS = 1024  # however wide the table


def fit_table(
    position: int, store: Store, given: Store, scores: Scores | None, keep_constant: bool
) -> TableEncoder:
    """All but what a history adds. The sets should be in an order unrelated to their content.

    `given` has them before equal ones were merged, and so shows how many keys hold each level.
    Both are `keyed_for` this table.
    """
    table = store.all_tables[position]
    fitted = {name: kind.fit(table, store, scores) for name, kind in KINDS.items()}
    categories = cast(CategoryEncoder, fitted["category"])
    fitted["category"] = categories.shared_in(given.all_tables[position], given)
    kinds = {name: kind for name, kind in fitted.items() if kind.n_columns}

    # One pass gives exact moments, finds the columns that several keys fill, and draws the sample.
    moments = Moments(sum(kind.width.raw for kind in kinds.values()))
    least_key, greatest_key = np.full((2, moments.count.shape[1]), np.nan, np.float32)
    rng, samples = np.random.default_rng(0), []
    share = max(_MIN_SAMPLE_ROWS, SAMPLED_CELLS // store.width) / max(table.sizes.sum(), 1)
    for batch in store.batches(rows_per_chunk(store.width)):
        rows = batch.all_tables[position]
        unscaled = read_unscaled(kinds, rows, batch)
        raw, codes = unscaled.raw, unscaled.codes
        moments.pool(raw)
        # A model of one set, such as a cloud of points, is that set's own. There each row counts.
        keys = (
            np.asarray(batch.groups).repeat(rows.sizes) if len(store) > 1 else np.arange(len(raw))
        )
        filled_by = np.where(np.isnan(raw), np.nan, keys[:, None].astype(np.float32))
        least_key = np.fmin(least_key, np.fmin.reduce(filled_by, initial=np.nan))
        greatest_key = np.fmax(greatest_key, np.fmax.reduce(filled_by, initial=np.nan))
        sampled = rng.random(len(raw)) < share
        samples.append((raw[sampled], codes[sampled], keys[sampled]))
    raw, codes, keys = map(np.concatenate, zip(*samples, strict=True))

    scaler = NumberScaler.fit(moments, least_key < greatest_key, raw, keys, keep_constant)
    has_null = table is not store.features
    encoder = TableEncoder(kinds, scaler, [], has_null, [], [], None)
    if has_null:
        numbers = own_columns(kinds).get("number", range(0))
        encoder.level_scales = fit_level_scales(raw, numbers, codes, keys, encoder.n_levels)
        encoder.matches = _find_matches(table, store.features)
    return encoder


def _find_matches(table: Table, features: Table) -> list[tuple[int, int]]:
    places = {field.name: j for j, field in enumerate(features.matchable)}
    names = [bare_name(table, field) for field in table.fields]
    return [
        (column, places[name])
        for column, name in enumerate(names)
        if name in places
        and _names_things(table, table.fields[column])
        and _names_things(features, features.matchable[places[name]])
    ]


def _names_things(table: Table, field: Field) -> bool:
    """Categories do, and so may whole numbers of any type, since a gap makes floats of integers."""
    if field.kind != "number" or field.source == "boolean" or table.is_blank(field):
        return field.kind == "category"
    return not any((field.present(rows) % 1).any() for rows in table.scan())
