"""Choosing for each column the one summary that best follows its effect in a model.

The choice comes from *probes*: a few reference sets, the *hosts*, each time with that column from
another one. The summary that correlates best with the changes in the outputs wins. So it depends
on the model alone, and not on the sets being explained.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksets._data import (
    Field,
    Reference,
    Store,
    Table,
    figures_of,
    level_shares,
    mean_vectors,
    mixed,
    pool_with,
)
from sksets.inspection._pool import Pool, Respond

_HOSTS = 4  # spread over the predictions, since a column may matter only in some sets
_MAX_PROBES, _MIN_PROBES = 192, 16  # of one column. The most give correlations to within 0.07
_ALL_PROBES, _ALL_ROWS = 2048, 2**17  # over all columns, unless that leaves each too few
_MAX_HOST_SIZE = 128  # rows in a table, beyond which a probe costs more and tells no more
_MIN_ADVANTAGE = 0.1  # in Fisher's z, by which a figure must beat the plainest: about its noise
_RARE_ADVANTAGE = 0.05  # in correlation. Of two levels that mirror each other, the rarer tells more


class ColumnSummary(NamedTuple):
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
) -> dict[str, ColumnSummary]:
    """By column. `respond` gives all the outputs."""
    # Any set will do to bring them all to one cutoff.
    pool = Pool(pool_with(reference.sets, reference.sets.take(slice(1))))
    host_size = pool.sizes.clip(max=_MAX_HOST_SIZE).sum(0).mean()
    affordable = min(_ALL_PROBES, _ALL_ROWS / host_size) / len(pool.sets.names)
    n_probes = int(np.clip(affordable, _MIN_PROBES, _MAX_PROBES))
    summaries = {}
    for j, table in enumerate(pool.tables):
        is_single = is_flat or table is pool.sets.features  # whether a set has just one value
        for column, field in enumerate(table.columns):
            has_one_figure = is_single and field.kind not in ("category", "vector")
            if has_one_figure and not field.is_missing().any():
                summaries[field.name] = ColumnSummary("value")
            elif field.name in pool.sets.names:
                count = min(n_probes, _HOSTS * len(reference.sets)) if is_single else n_probes
                probes = replace(_probes(pool, j, column, count), flat=is_flat)
                summaries[field.name] = _best(probes, field.name, respond, field.name in texts)
    return summaries


def _probes(pool: Pool, j: int, column: int, count: int) -> Store:
    """The hosts take turns. Each time, the column comes from half or more of a donor's rows.

    That gives the summaries more values than there are reference sets.
    """
    donors = sorted(pool.lenders(0, j))
    hosts = [donors[int((turn + 0.5) * len(donors) / _HOSTS)] for turn in range(_HOSTS)]
    as_they_are = [pool.mix(k, pool.sizes[:-1, k].clip(max=_MAX_HOST_SIZE)) for k in hosts]
    rng, mixes = np.random.default_rng(0), []
    for turn, host in np.ndindex(count // _HOSTS, _HOSTS):
        rows = pool.rows(donors[(turn + host * len(donors) // _HOSTS) % len(donors)], j)
        n_kept = rng.integers(len(rows) // 2, max(len(rows), 1)) + 1
        kept = np.sort(rng.permutation(len(rows))[:n_kept])
        donor = pool.resized(j, rows[kept], len(as_they_are[host][j].rows))
        mixes.append(pool.with_column(as_they_are[host], j, column, donor))
    return mixed(pool.sets, mixes)


def _best(probes: Store, name: str, respond: Respond, is_text: bool) -> ColumnSummary:
    table, field = probes.columns[probes.names.index(name)]
    effects = _within_hosts(respond(probes))
    if field.kind == "vector":
        # Towards the second of two classes, or else the output that the vector moves most.
        slopes = _within_hosts(mean_vectors(table, field)).T @ effects
        direction = slopes[:, -1 if effects.shape[1] == 2 else np.square(slopes).sum(0).argmax()]
        return ColumnSummary("score", direction=direction / (np.linalg.norm(direction) or 1))

    if field.kind == "category":
        levels, shares = level_shares(table, field, is_text)
        if not levels:  # no two keys share one
            return ColumnSummary("missing")
        # Having a level at all often matters more than how often.
        candidates = np.sqrt(shares.toarray())
        scores = _correlations(candidates, effects) - _RARE_ADVANTAGE * candidates.mean(0)
        return ColumnSummary("word" if is_text else "level", levels[scores.argmax()])

    ranks = figures_of(probes, table, field).rank()
    correlations = _correlations(ranks.fillna(ranks.mean()).fillna(0).to_numpy(), effects)
    # A mean and a highest value go together, so both correlate well. Fisher's z spreads them out.
    scores = np.arctanh(correlations.clip(max=0.99))
    scores[0] += _MIN_ADVANTAGE
    return ColumnSummary(ranks.columns[scores.argmax()])


def _within_hosts(values: np.ndarray) -> np.ndarray:
    """Less the mean of each host's probes, which leaves what the column changed."""
    by_host = values.astype(float).reshape(len(values) // _HOSTS, _HOSTS, values.shape[1])
    return (by_host - by_host.mean(0)).reshape(values.shape)


def _correlations(candidates: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Of each candidate with the effects, over all outputs and with no sign."""
    centred = _within_hosts(candidates)
    scale = np.linalg.norm(centred, axis=0) * np.linalg.norm(effects)
    return np.linalg.norm(centred.T @ effects, axis=1) / np.maximum(scale, 1e-12)
