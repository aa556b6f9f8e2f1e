"""Learning a table's encoder from the training sets, in bounded memory."""

from collections.abc import Iterator

import numpy as np

from sksets._data import Store, Table, hash_rows
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import Rows, has_context
from sksets._encoding.kinds.categories import count_repeats
from sksets._encoding.level_scales import fit_level_scales
from sksets._encoding.moments import Moments
from sksets._encoding.scaling import NumberScaler
from sksets._encoding.table import TableEncoder, join_parts, own_columns, read_rows
from sksets._targets import Target

_BATCH_CELLS = 2**18
# Ranks, and which columns are missing together, are learned from a sample of this size.
_SAMPLE_CELLS = 2**19
_MIN_SAMPLE_ROWS = 1024  # however wide the table
_MIN_REPEATED_SHARE = 0.01


def fit_table(
    table: Table, store: Store, target: Target | None, keep_constant: bool
) -> TableEncoder:
    """The sets should be in an order unrelated to their content."""
    fitted = {name: kind.fit(table, store, target) for name, kind in KINDS.items()}
    kinds = {name: kind for name, kind in fitted.items() if kind.n_columns}
    moments = Moments(sum(kind.width.raw for kind in kinds.values()))
    rng, samples = np.random.default_rng(0), []
    share = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // store.width) / max(table.sizes.sum(), 1)
    for rows in _read_batches(table, store):
        parts = {name: kind.transform(rows) for name, kind in kinds.items()}
        raw, codes = join_parts(parts, len(rows.cells.numbers))
        moments.pool(raw)
        sampled = rng.random(len(raw)) < share
        samples.append((raw[sampled], codes[sampled]))
    raw, codes = map(np.concatenate, zip(*samples, strict=True))

    scaler = NumberScaler.fit(moments, raw, keep_constant)
    if table is store.features:
        return TableEncoder(kinds, scaler, [], counts_rows=False, has_null=False)
    n_levels = [n for kind in kinds.values() for n in kind.width.n_levels]
    scales = fit_level_scales(raw, own_columns(kinds).get("number", range(0)), codes, n_levels)
    counts_rows = has_context(table, store) and _rows_repeat(table, store)
    return TableEncoder(kinds, scaler, scales, counts_rows, has_null=True)


def _read_batches(table: Table, store: Store) -> Iterator[Rows]:
    position = store.all_tables.index(table)
    for batch in store.batches(max(1, _BATCH_CELLS // store.width)):
        yield read_rows(batch.all_tables[position], batch)


def _rows_repeat(table: Table, store: Store) -> bool:
    """Whether enough sets hold equal rows for counting them to be worth a column."""
    if [field.kind for field in table.fields] == ["category"]:
        return False  # the category's own count says the same
    repeated = seen = 0
    for cells, sizes, *_ in _read_batches(table, store):
        repeated += int((count_repeats(hash_rows(cells), sizes) > 1).sum())
        seen += len(cells.numbers)
        if seen * store.width >= _SAMPLE_CELLS:
            break
    return bool(repeated > _MIN_REPEATED_SHARE * seen)
