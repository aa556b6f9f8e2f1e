"""Making up sets that are like some training sets, and yet hold nothing that is one key's own.

A made-up set has three *lenders*: a training set, and two of other keys that predict most alike.
It has about the size of the first. The lenders' rows are sorted and laid side by side, so that each
made-up row has three *sources*, and then:

- The lenders take turns to give a row, whose numbers and dates are rounded to shared values.
- A row that is alone in its set, and every vector, takes its numbers from all three sources.
- A row that is still somebody's own, as rows of few distinct values can be, is drawn cell by cell.
- A row's age is an average of its sources' ages.
- A level that only one key has loses its name. A text gets shared words from all three sources.
"""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data.figures import UNNAMED
from sksets._data.shared_values import is_lone, rounded_to, shared_grid
from sksets._data.store.ages import Clock
from sksets._data.store.field import Field
from sksets._data.store.hashing import fingerprints, row_hashes
from sksets._data.store.store import Store
from sksets._data.store.table import Table, expand
from sksets._data.store.times import DATETIME, DAY, on_one_scale
from sksets._data.store.words import split_words

N_LENDERS = 3  # with more, the made-up sets grow more alike than the training sets are
# Of a row that is somebody's own. If all draws fail, nearly every possible row is somebody's, and
# so this one tells nothing of anyone.
_MAX_DRAWS = 16
_MAX_WORDS = 256  # that a text takes from one source
_HOUR = 3600  # seconds


class Lenders(NamedTuple):
    """Training sets of at least two keys, in the order of their predictions."""

    sets: Store  # with a sample of the rows of large ones
    keys: np.ndarray
    sizes: np.ndarray  # (n_tables, n_sets): the true ones
    # What is known from more training sets than these:
    lone_sizes: list[np.ndarray]  # by table, the sizes that only one key has
    lone_rows: list[np.ndarray]  # likewise the hashes of rows, also for the set-level features
    shared_levels: Mapping[str, Container[str]]  # by column, the levels or words of several keys


def made_up(lenders: Lenders, max_rows: int) -> tuple[Store, np.ndarray]:
    """A set for each lender, with at most `max_rows` in a table, and the sizes they stand for."""
    sets = lenders.sets
    # Whoever could repeat the draws could undo the averages. So the seed is the sets' own content.
    rng = np.random.default_rng(fingerprints(sets))
    clock = Clock(sets)
    now = _rounded(on_one_scale(clock.now), lenders.keys, rng)
    sizes = np.array([_sizes(lenders, j, rng) for j in range(len(sets.tables))])
    counts = [*sizes.clip(max=max_rows), sets.features.sizes]
    tables = [_table(lenders, j, own, now, rng) for j, own in enumerate(counts)]
    cutoffs = None if sets.cutoffs is None else pd.Index(_dates(now) if clock.has_dates else now)
    return replace(sets.with_tables(tables), cutoffs=cutoffs), sizes


def _sizes(lenders: Lenders, j: int, rng: np.random.Generator) -> np.ndarray:
    """Of one table. It stays empty if only one key has rows there."""
    sizes = lenders.sizes[j].astype(float)
    if len(np.unique(lenders.keys[sizes > 0])) < 2:
        return np.zeros(len(sizes), int)
    grid = shared_grid(sizes, lenders.keys, rng).round()
    free = np.setdiff1d(grid, lenders.lone_sizes[j])
    # Among a few small sets, every whole number may be somebody's size.
    return rounded_to(free if len(free) else grid, sizes).astype(int)


def _table(
    lenders: Lenders, j: int, sizes: np.ndarray, now: np.ndarray, rng: np.random.Generator
) -> Table:
    """One table of the made-up sets. `now` is the moment from which each looks back."""
    table, clock = lenders.sets.all_tables[j], Clock(lenders.sets)
    keys, owners = lenders.keys.repeat(table.sizes), np.arange(len(sizes)).repeat(sizes)
    sources = _sources(table, lenders.keys, sizes)

    # The moment of each row, before and after: its time, or else that of its set.
    before, after, time = on_one_scale(clock.now).repeat(table.sizes), now[owners], table.time
    if time is not None:
        ages = before - on_one_scale(time.read())
        before = before - ages
        after = _moments(before[sources], ages[sources], after, owners, clock.has_dates, rng)
        time = time.holding(_dates(after) if time.kind == "datetime" else after)
    if not clock.has_dates:  # only among dates does another date count from its row's moment
        before, after = np.zeros_like(before), np.zeros_like(after)

    rounded = [_rounded_field(field, keys, before, lenders, rng) for field in table.fields]
    drawn = _draw(replace(table, fields=tuple(rounded)), sources, sizes, lenders.lone_rows[j], rng)
    fields = list(drawn.fields)
    for column, field in enumerate(drawn.fields):
        if field.kind == "datetime":
            fields[column] = field.holding(_dates(after + on_one_scale(field.read())))
        elif field.kind == "category":
            codes = table.fields[column].read()[sources]
            fields[column] = _with_made_up_levels(field, codes, lenders.shared_levels[field.name])
    return replace(drawn, fields=tuple(fields), time=time)


def _sources(table: Table, keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n_rows, N_LENDERS): for each made-up row, the row that lies as far into each lender."""
    filled, lenders = np.flatnonzero(table.sizes), np.zeros((len(sizes), N_LENDERS), int)
    for k in np.flatnonzero(sizes):
        nearest = filled[np.abs(filled - k).argsort(kind="stable")]
        first_of_each_key = np.sort(np.unique(keys[nearest], return_index=True)[1])
        lenders[k] = np.resize(nearest[first_of_each_key], N_LENDERS)
    lenders, places = lenders.repeat(sizes, 0), expand(np.ones_like(sizes), sizes)[:, None]
    # The last row lies beside the last, which in a history is the latest.
    rows = (places * table.sizes[lenders] - 1) // sizes.repeat(sizes)[:, None]
    # By time and then by content, so that sources are alike, whatever the order of the user's rows.
    values = [field.read() for field in table.columns if field.kind != "vector"]
    values = values[::-1] if table.time is None else [*values[-2::-1], values[-1]]
    order = np.lexsort([row_hashes(table), *values, table.owners()])
    return order[table.starts[lenders] + rows]


def _moments(
    times: np.ndarray,
    ages: np.ndarray,
    now: np.ndarray,
    owners: np.ndarray,
    has_dates: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """When each made-up row happened, from the times and the ages of its sources."""
    weights = rng.uniform(1, 2, N_LENDERS)
    moments = now - ages @ (weights / weights.sum())
    if has_dates:  # a model reads the hour of the day, which an average would put anywhere
        hours_off = ((times[:, 0] - moments + DAY / 2) % DAY - DAY / 2) / _HOUR
        moments += np.where(now - moments > DAY, hours_off.round() * _HOUR, 0)
    # Rows stay one event where those of the first lender are, like the lines of an invoice.
    moments = pd.Series(moments).groupby([owners, times[:, 0]]).transform("last").to_numpy()
    return moments[np.lexsort((moments, owners))]


def _rounded_field(
    field: Field, keys: np.ndarray, moments: np.ndarray, lenders: Lenders, rng: np.random.Generator
) -> Field:
    """Dates count from the `moments`. Levels that only one key has all get one last code."""
    values = field.read()
    if field.kind == "datetime":
        return field.holding(_dates(_rounded(on_one_scale(values) - moments, keys, rng)))
    if field.kind != "category":
        columns = values.reshape(len(values), field.width).T.astype(float)
        return field.holding(np.column_stack([_rounded(own, keys, rng) for own in columns]))
    is_shared = [level in lenders.shared_levels[field.name] for level in field.levels]
    is_kept = np.append(is_shared, True).astype(bool)[values] | ~is_lone(values, keys)
    codes = np.where(is_kept, values, np.int32(len(field.levels)))
    return field.holding(codes)._replace(levels=np.append(field.levels, UNNAMED))


def _draw(
    table: Table,
    sources: np.ndarray,
    sizes: np.ndarray,
    lone_rows: np.ndarray,
    rng: np.random.Generator,
) -> Table:
    """Take the cells of the made-up rows from a rounded table."""
    rows = np.arange(len(sources))[:, None]
    is_alone = sizes.repeat(sizes)[:, None] == 1
    lending = rows.repeat(len(table.fields), 1)  # for each cell, the row whose sources give it
    turns = rows + is_alone * np.arange(len(table.fields))
    for n_draws in range(_MAX_DRAWS):
        fields = []
        for column, field in enumerate(table.fields):
            components = np.arange(field.width)
            picked = sources[lending[:, [column]], (turns[:, [column]] + components) % N_LENDERS]
            fields.append(field.holding(field.matrix[picked, components]))
        drawn = Table.from_sizes(table.name, fields, sizes)
        is_own = np.isin(row_hashes(drawn), lone_rows)
        if not is_own.any():
            break
        # First among the row's own sources, and then among those of rows ever further away.
        shape = turns[is_own].shape
        turns[is_own] = rng.integers(N_LENDERS, size=shape)
        away = rng.integers(-n_draws, n_draws + 1, shape)
        lending[is_own] = (rows[is_own] + away).clip(0, len(rows) - 1)
    return drawn


def _with_made_up_levels(field: Field, of_sources: np.ndarray, words: Container[str]) -> Field:
    """Fill the cells that have the last code. `of_sources` are the true codes of their sources."""
    cells = np.append(field.levels, None)[field.read()]
    unnamed = np.flatnonzero(field.read() == len(field.levels) - 1)
    if field.is_text:
        texts = np.append(field.levels[:-1], "")[of_sources[unnamed]]
        cells[unnamed] = [_mixed_text(own, words) for own in texts]
    else:  # a model counts distinct levels, so these repeat where those of the first lender do
        cells[unnamed] = [f"{UNNAMED} {n}" for n in pd.factorize(of_sources[unnamed, 0])[0]]
    codes, levels = pd.factorize(cells)
    return field.holding(codes.astype(np.int32))._replace(levels=levels)


def _mixed_text(texts: np.ndarray, shared: Container[str]) -> str:
    """Every third word of each text, if it is shared. Sorted and joined so, it is nobody's text."""
    taken = (split_words(text)[turn::N_LENDERS][:_MAX_WORDS] for turn, text in enumerate(texts))
    return "|".join(["", *sorted(word for own in taken for word in own if word in shared)])


def _rounded(values: np.ndarray, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rounded_to(shared_grid(values, keys, rng), values)


def _dates(seconds: np.ndarray) -> np.ndarray:
    return (seconds * 1e6).round().astype(DATETIME)
