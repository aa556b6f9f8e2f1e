"""Making up sets that are like some training sets, and yet hold nothing that is one key's own.

A made-up set has three *lenders*: a training set, and two of other keys that predict most alike.
It has about the size of the first. The lenders' rows are sorted and laid side by side, so that each
made-up row has three *sources*, and then:

- The lenders take turns to give a row, whose numbers and dates are rounded to shared values.
- A row that is alone in its set, and every vector, takes its numbers from all three sources.
- A row that is still somebody's own, as rows of few distinct values can be, is drawn cell by cell.
- A row's age is an average of its sources' ages.
- A level that only one key has loses its name. A text gets shared words from all three sources.
- Its keys are blank, and so match no row.
"""

from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sksets._data.figures import UNNAMED, first_sets
from sksets._data.shared_values import is_lone, rounded_to, shared_grid
from sksets._data.store.ages import Clock
from sksets._data.store.field import Field, object_array
from sksets._data.store.hashing import fingerprints, row_hashes
from sksets._data.store.mixing import sampled, sampled_table
from sksets._data.store.store import FEATURES, Store
from sksets._data.store.table import Table, expand
from sksets._data.store.times import DATETIME, DAY, on_one_scale
from sksets._data.store.words import split_words

N_LENDERS = 3  # with more, the made-up sets grow more alike than the training sets are
# Of a row that is somebody's own. If all draws fail, nearly every possible row is somebody's, and
# so this one tells nothing of anyone.
_MAX_DRAWS = 16
_MAX_WORDS = 256  # that a text takes from one source
_HOUR = 3600  # seconds

SharedLevels = Mapping[str, Container[str]]  # by column, the levels or words of several keys


def made_up(
    sets: Store, keys: dict[str, np.ndarray], rows: np.ndarray, shared: SharedLevels, max_rows: int
) -> tuple[Store, np.ndarray]:
    """A set for each of `rows`, with at most `max_rows` in a table, and the sizes they stand for.

    The sets at `rows` are the lenders: of two keys or more, and in the order of their predictions.
    `keys` are the `table_keys`.
    """
    lenders = sampled(sets.take(rows), max_rows)
    # Whoever could repeat the draws could undo the averages. So the seed is the sets' own content.
    rng, clock = np.random.default_rng(fingerprints(lenders)), Clock(lenders)
    now = _rounded(on_one_scale(clock.now), keys[FEATURES][rows], rng)
    sizes = np.array([_sizes(table.sizes, keys[table.name], rows, rng) for table in sets.tables])
    counts, tables = [*sizes.clip(max=max_rows), lenders.features.sizes], []
    for table, lent, own_counts in zip(sets.all_tables, lenders.all_tables, counts, strict=True):
        # Whose own a row is, is judged among the lenders and the first sets.
        judged, own_keys = np.union1d(rows, first_sets(sets, table)), keys[table.name]
        lone = _lone_rows(sampled_table(table.take(judged), max_rows), own_keys[judged])
        tables.append(_table(lent, own_keys[rows], clock, now, own_counts, lone, shared, rng))
    cutoffs = None if sets.cutoffs is None else pd.Index(_dates(now) if clock.has_dates else now)
    return replace(lenders.with_tables(tables), cutoffs=cutoffs), sizes


def _sizes(
    sizes: np.ndarray, keys: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The lenders' sizes in one table, rounded. It stays empty if only one key has rows there."""
    if len(np.unique(keys[rows][sizes[rows] > 0])) < 2:
        return np.zeros(len(rows), int)
    grid = shared_grid(sizes[rows], keys[rows], rng).round()
    free = np.setdiff1d(grid, sizes[is_lone(sizes, keys)])
    # Among a few small sets, every whole number may be somebody's size.
    return rounded_to(free if len(free) else grid, sizes[rows]).astype(int)


def _lone_rows(table: Table, keys: np.ndarray) -> np.ndarray:
    """The hashes of the rows that only one key has."""
    hashes = row_hashes(table)
    return hashes[is_lone(hashes, keys.repeat(table.sizes))]


def _table(
    table: Table,
    keys: np.ndarray,
    clock: Clock,
    now: np.ndarray,
    sizes: np.ndarray,
    lone_rows: np.ndarray,
    shared: SharedLevels,
    rng: np.random.Generator,
) -> Table:
    """From the lenders' table, keys and clock, that of made-up sets of these moments and sizes."""
    sources, keys = _sources(table, keys, sizes), keys.repeat(table.sizes)

    # The moments of the lenders' rows and of ours: a row's time, or else the moment of its set.
    theirs, ours, time = on_one_scale(clock.now).repeat(table.sizes), now.repeat(sizes), table.time
    if time is not None:
        theirs, ages = on_one_scale(time.read()), clock.ages(table, slice(None), table.owners())
        ours = _times(theirs[sources[:, 0]], ages[sources], now, sizes, clock.has_dates, rng)
        time = time.holding(_dates(ours) if time.kind == "datetime" else ours)
    if not clock.has_dates:  # only among dates does another date count from its row's moment
        theirs, ours = np.zeros_like(theirs), np.zeros_like(ours)

    rounded = [_rounded_field(field, keys, theirs, shared, rng) for field in table.fields]
    fields = _draw(rounded, sources, sizes, lone_rows, rng)
    for j, field in enumerate(fields):
        if field.kind == "datetime":
            fields[j] = field.holding(_dates(ours + on_one_scale(field.read())))
        elif field.kind == "category":
            fields[j] = _with_made_up_levels(field, table.fields[j].read()[sources], shared)
    return replace(Table.from_sizes(table.name, fields, sizes, time=time), keys=table.keys)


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
    by = [f.read() for f in (*table.fields[::-1], table.time) if f and f.kind != "vector"]
    order = np.lexsort([row_hashes(table), *by, table.owners()])
    return order[table.starts[lenders] + rows]


def _times(
    first_times: np.ndarray,
    ages: np.ndarray,
    now: np.ndarray,
    sizes: np.ndarray,
    has_dates: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """When each made-up row happened, from the ages of its sources and the time of the first."""
    owners = np.arange(len(sizes)).repeat(sizes)
    times = now[owners] - np.average(ages, 1, rng.uniform(1, 2, N_LENDERS))
    if has_dates:  # a model reads the hour of the day, which an average would put anywhere
        hours_off = ((first_times - times + DAY / 2) % DAY - DAY / 2) / _HOUR
        times += np.where(now[owners] - times > DAY, hours_off.round() * _HOUR, 0)
    # Rows stay one event where those of the first lender are, like the lines of an invoice.
    times = pd.Series(times).groupby([owners, first_times]).transform("last").to_numpy()
    return times[np.lexsort((times, owners))]


def _rounded_field(
    field: Field,
    keys: np.ndarray,
    moments: np.ndarray,
    shared: SharedLevels,
    rng: np.random.Generator,
) -> Field:
    """Dates count from the `moments`. Levels that only one key has all get one last code."""
    values = field.read()
    if field.kind == "datetime":
        return field.holding(_dates(_rounded(on_one_scale(values) - moments, keys, rng)))
    if field.kind != "category":
        columns = values.reshape(len(values), field.width).T.astype(float)
        return field.holding(np.column_stack([_rounded(own, keys, rng) for own in columns]))
    is_shared = [level in shared[field.name] for level in field.levels]
    is_kept = np.append(is_shared, True).astype(bool)[values] | ~is_lone(values, keys)
    codes = np.where(is_kept, values, np.int32(len(field.levels)))
    return field.holding(codes)._replace(levels=np.append(field.levels, UNNAMED))


def _draw(
    fields: list[Field],
    sources: np.ndarray,
    sizes: np.ndarray,
    lone_rows: np.ndarray,
    rng: np.random.Generator,
) -> list[Field]:
    """Take the cells of the made-up rows from the lenders' rounded columns.

    A cell's *pick* numbers the sources of all the rows in turn. So a near pick is a similar row.
    """
    rows = np.arange(len(sources))[:, None]
    is_alone = sizes.repeat(sizes)[:, None] == 1
    picks = N_LENDERS * rows + (rows + is_alone * np.arange(len(fields))) % N_LENDERS
    for n_draws in range(1, _MAX_DRAWS + 1):
        drawn = [_cells(field, sources, own) for field, own in zip(fields, picks.T, strict=True)]
        is_own = np.isin(row_hashes(Table.from_sizes("", drawn, sizes)), lone_rows)
        if not is_own.any():
            break
        steps = rng.integers(-n_draws, n_draws + 1, picks[is_own].shape)
        picks[is_own] = (picks[is_own] + steps).clip(0, sources.size - 1)
    return drawn


def _cells(field: Field, sources: np.ndarray, picks: np.ndarray) -> Field:
    """One column at these picks. The sources of a row take turns to give a vector's numbers."""
    components = np.arange(field.width)
    rows = sources[picks[:, None] // N_LENDERS, (picks[:, None] + components) % N_LENDERS]
    return field.holding(field.matrix[rows, components])


def _with_made_up_levels(field: Field, of_sources: np.ndarray, shared: SharedLevels) -> Field:
    """Fill the cells that have the last code. `of_sources` are the true codes of their sources."""
    cells = object_array([*field.levels, None])[field.read()]
    unnamed = np.flatnonzero(field.read() == len(field.levels) - 1)
    if field.is_text:
        words = [split_words(text) for text in (*field.levels[:-1], "")]  # the last is for missing
        texts = ([words[code] for code in codes] for codes in of_sources[unnamed])
        cells[unnamed] = [_mixed_text(own, shared[field.name]) for own in texts]
    else:  # a model counts distinct levels, so these repeat where those of the first lender do
        cells[unnamed] = [f"{UNNAMED} {n}" for n in pd.factorize(of_sources[unnamed, 0])[0]]
    codes, levels = pd.factorize(cells)
    return field.holding(codes.astype(np.int32))._replace(levels=levels)


def _mixed_text(texts: list[list[str]], shared: Container[str]) -> str:
    """Every third word of each text, if it is shared. Sorted and joined so, it is nobody's text."""
    taken = (words[turn::N_LENDERS][:_MAX_WORDS] for turn, words in enumerate(texts))
    return "|".join(["", *sorted(word for own in taken for word in own if word in shared)])


def _rounded(values: np.ndarray, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rounded_to(shared_grid(values, keys, rng), values)


def _dates(seconds: np.ndarray) -> np.ndarray:
    return (seconds * 1e6).round().astype(DATETIME)
