"""Choosing for each column the one summary that best follows its effect in a model.

The choice comes from *probes*: a few reference sets, each time with that column from another one.
So it depends on the model alone, and not on the sets being explained.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data import (
    Field,
    Reference,
    Splice,
    Store,
    Table,
    figures_of,
    level_shares,
    mean_vectors,
    pool_with,
)
from sksets.inspection._splicer import Splicer
from sksets.inspection._starts import Respond

_HOSTS = 4  # reference sets that are probed
_MAX_PROBES, _MIN_PROBES = 192, 16  # of one column
_ALL_PROBES, _ALL_ROWS = 2048, 2**17  # over all columns, unless that leaves each too few
_MAX_HOST_SIZE = 128  # rows in a table
_MIN_ADVANTAGE = 0.05  # in correlation, by which a summary must beat the plainest


class Summary(NamedTuple):
    """One of a column's `figures_of`, the share of a level or a word, or a vector's score."""

    name: str  # of the figure, or "level", "word" or "score"
    level: str | None = None
    direction: np.ndarray | None = None

    def values(self, store: Store, table: Table, field: Field) -> np.ndarray:
        if self.direction is not None:
            found = mean_vectors(table, field) @ self.direction
        elif self.name in ("level", "word"):
            levels, shares = level_shares(table, field, self.name == "word")
            found = shares @ np.array([level == self.level for level in levels], float)
        else:
            found = figures_of(store, table, field)[self.name]
        return np.where(table.sizes > 0, found, np.nan)


def choose_summaries(
    reference: Reference, respond: Respond, texts: set[str], is_flat: bool
) -> dict[str, Summary]:
    """By column. `respond` gives all the outputs."""
    splicer = Splicer(pool_with(reference.sets.take(slice(1)), reference.sets))
    host_size = splicer.sizes.clip(max=_MAX_HOST_SIZE).sum(0).mean()
    affordable = min(_ALL_PROBES, _ALL_ROWS / host_size) / len(reference.sets.names)
    n_probes = int(np.clip(affordable, _MIN_PROBES, _MAX_PROBES))
    summaries = {}
    for j, table in enumerate(splicer.pool.all_tables):
        is_single = is_flat or table is splicer.pool.features
        for column, field in enumerate(table.columns):
            has_one_figure = is_single and field.kind not in ("category", "vector")
            if has_one_figure and not field.is_missing(table.positions()).any():
                summaries[field.name] = Summary("value")
            elif field.name in reference.sets.names:
                count = min(n_probes, _HOSTS * len(reference.sets)) if is_single else n_probes
                probes = list(splicer.batches(_probes(splicer, j, column, count)))
                summaries[field.name] = _best(probes, field, j, respond, field.name in texts)
    return summaries


def _probes(splicer: Splicer, j: int, column: int, count: int) -> Iterator[list[Splice]]:
    """The hosts take turns. Each time, the column comes from half or more of a donor's rows."""
    rng, tables = np.random.default_rng(0), range(len(splicer.sizes))
    sizes = splicer.sizes.clip(max=_MAX_HOST_SIZE)
    filled = 1 + np.flatnonzero(sizes[j, 1:])
    pool = filled if len(filled) else np.ones(1, int)
    hosts = pool[((np.arange(_HOSTS) + 0.5) * len(pool) / _HOSTS).astype(int)]
    as_they_are = [
        [splicer.whole(t, splicer.rows(k, t, sizes[t, k])) for t in tables] for k in hosts
    ]
    is_ours = np.arange(len(splicer.pool.all_tables[j].columns)) == column
    for turn in range(count // _HOSTS * _HOSTS):
        splices = as_they_are[turn % _HOSTS].copy()
        donor = pool[(turn // _HOSTS + turn % _HOSTS * len(pool) // _HOSTS) % len(pool)]
        n_rows = splicer.sizes[j, donor]
        kept = np.sort(rng.permutation(n_rows)[: rng.integers(n_rows // 2, max(n_rows, 1)) + 1])
        ours = splicer.rows(donor, j, len(splices[j].theirs.positions), kept)
        splices[j] = Splice(splices[j].theirs, ours, is_ours)
        yield splices


def _best(probes: list[Store], field: Field, j: int, respond: Respond, is_text: bool) -> Summary:
    effects = _within_hosts(np.concatenate([respond(batch) for batch in probes]))
    columns = [(batch, *batch.columns[batch.names.index(field.name)]) for batch in probes]
    if field.kind == "vector":
        means = np.concatenate([mean_vectors(table, own) for _, table, own in columns])
        slopes = _within_hosts(means).T @ effects
        direction = slopes[:, -1 if effects.shape[1] == 2 else np.square(slopes).sum(0).argmax()]
        return Summary("score", direction=direction / (np.linalg.norm(direction) or 1))

    if field.kind == "category":
        parts = [level_shares(table, own, is_text) for _, table, own in columns]
        frames = [pd.DataFrame(shares.toarray(), columns=levels) for levels, shares in parts]
        # Having a level at all often matters more than how often.
        candidates = np.sqrt(pd.concat(frames).fillna(0))
        level = None
        if candidates.shape[1]:
            # Of two levels that mirror each other, the rarer tells more.
            scores = _correlations(candidates, effects) - _MIN_ADVANTAGE * candidates.mean()
            level = scores.idxmax()
        return Summary("word" if is_text else "level", level)

    candidates = pd.concat([pd.DataFrame(figures_of(*own)) for own in columns]).rank()
    scores = _correlations(candidates.fillna(candidates.mean()).fillna(0), effects)
    scores.iloc[0] += _MIN_ADVANTAGE
    return Summary(scores.idxmax())


def _within_hosts(values: np.ndarray) -> np.ndarray:
    by_host = values.astype(float).reshape(-1, _HOSTS, values.shape[1])
    return (by_host - by_host.mean(0)).reshape(values.shape)


def _correlations(candidates: pd.DataFrame, effects: np.ndarray) -> pd.Series:
    """Of each candidate with the effects, over all outputs and with no sign."""
    centred = _within_hosts(candidates.to_numpy())
    scale = np.linalg.norm(centred, axis=0) * np.linalg.norm(effects)
    products = np.linalg.norm(centred.T @ effects, axis=1)
    return pd.Series(products / np.maximum(scale, 1e-12), candidates.columns)
