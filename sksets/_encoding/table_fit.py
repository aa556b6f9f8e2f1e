"""Learning a table's encoder from the training sets, in bounded memory."""

import numpy as np

from sksets._data import SAMPLED_CELLS, Field, Store, Table, rows_per_chunk
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import Scores
from sksets._encoding.level_scales import fit_level_scales
from sksets._encoding.moments import Moments
from sksets._encoding.scaling import NumberScaler
from sksets._encoding.table import TableEncoder, own_columns, read_unscaled

# Ranks, and which columns are missing together, are learned from a sample of the rows.
_MIN_SAMPLE_ROWS = 1024  # however wide the table


def fit_table(
    table: Table, store: Store, scores: Scores | None, keep_constant: bool
) -> TableEncoder:
    """All but what a history adds. The sets should be in an order unrelated to their content."""
    fitted = {name: kind.fit(table, store, scores) for name, kind in KINDS.items()}
    kinds = {name: kind for name, kind in fitted.items() if kind.n_columns}

    # One pass gives exact moments, and draws the sample.
    moments = Moments(sum(kind.width.raw for kind in kinds.values()))
    rng, samples, position = np.random.default_rng(0), [], store.all_tables.index(table)
    share = max(_MIN_SAMPLE_ROWS, SAMPLED_CELLS // store.width) / max(table.sizes.sum(), 1)
    for batch in store.batches(rows_per_chunk(store.width)):
        raw, _, codes = read_unscaled(kinds, batch.all_tables[position], batch)
        moments.pool(raw)
        sampled = rng.random(len(raw)) < share
        samples.append((raw[sampled], codes[sampled]))
    raw, codes = map(np.concatenate, zip(*samples, strict=True))

    scaler = NumberScaler.fit(moments, raw, keep_constant)
    has_null = table is not store.features
    encoder = TableEncoder(kinds, scaler, [], has_null, [], [], None)
    if has_null:
        numbers = own_columns(kinds).get("number", range(0))
        encoder.level_scales = fit_level_scales(raw, numbers, codes, encoder.n_levels)
        encoder.matches = _find_matches(table, store.features)
    return encoder


def _find_matches(table: Table, features: Table) -> list[tuple[int, int]]:
    places = {field.name: j for j, field in enumerate(features.fields) if _names_things(field)}
    names = [field.name.removeprefix(f"{table.name}.") for field in table.fields]
    return [
        (column, places[name])
        for column, name in enumerate(names)
        if name in places and _names_things(table.fields[column])
    ]


def _names_things(field: Field) -> bool:
    return field.kind == "category" or (field.kind == "number" and field.source == "integer")
