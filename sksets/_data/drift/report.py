"""Comparing sets with what fit saw. `predict` judges the measures, and a report shows them."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse, refuse_or_warn
from sksets._data.checks.schema import Schema
from sksets._data.checks.warning import warn_of_data
from sksets._data.drift.comparisons import (
    Comparison,
    ExtentComparison,
    KeyCount,
    LevelComparison,
    Row,
    ValueComparison,
    moves,
    size_name,
)
from sksets._data.drift.faults import FEW
from sksets._data.drift.rules import BATCH, RULES, Problem, repeated_rows
from sksets._data.drift.samples import QUICK, THOROUGH, Effort, Sample, group_numbers, is_linked
from sksets._data.drift.summary import MIN_FITTED_GROUPS
from sksets._data.store.store import Store
from sksets._data.store.table import Table, spaced

_PREDICTED_SETS = 4096  # whose shares have a standard error under 0.01
_FAR_SIZE = 4  # times the largest size seen, or under that share of the smallest
_UNSAFE_SIZE = 1.5  # times the largest. A model that leans on size soon goes wrong beyond it
_SHOWN_CHANGES = 3  # in one warning

_AS_PLACED = (
    "(A coordinate counts from its set's centre, unless position helped in fit. With "
    "rotation_invariant, it stands for the distance from there.)"
)
TRANSFORM_INPUT = (
    "A Pipeline does not transform X_val unless it is told to: enable metadata routing, and pass "
    'transform_input=["X_val"] to the Pipeline.'
)


class Coordinates(Protocol):
    """A model's schema summarises its coordinates as the model reads them."""

    def names(self, table: Table) -> list[str]: ...
    def placed(self, store: Store) -> Store: ...
    def check(self, store: Store, argument: str) -> None: ...
    def has_repeats(self, store: Store) -> bool: ...


def _problems(
    store: Store, schema: Schema, frame: Coordinates | None
) -> Iterator[tuple[str | None, Problem]]:
    """What each rule that is not allowed finds. A fault comes with the check that refuses it."""
    for now in _comparisons(store, schema, frame, QUICK):
        n_fitted = now.summary.population[0] if now.is_linked else now.summary.n_groups
        for rule, check, min_groups in RULES[type(now)]:
            is_enough = now.n_groups >= min_groups and n_fitted >= MIN_FITTED_GROUPS
            if is_enough and not is_allowed(check):
                for problem in rule(now):
                    if rule is repeated_rows and frame and not frame.has_repeats(store):
                        continue  # failed readings are all alike
                    yield check if problem.is_fault and now.n_groups >= BATCH else None, problem


def _comparisons(
    store: Store, schema: Schema, frame: Coordinates | None, effort: Effort
) -> Iterator[Comparison]:
    groups, placed = group_numbers(store), frame.placed(store) if frame else store
    for given, table in zip(store.all_tables, placed.all_tables, strict=True):
        if table.name not in schema.summaries:
            continue
        summary = schema.summaries[table.name]
        common = store, summary, effort, is_linked(table, store)
        keys = KeyCount.of(table, store, summary, groups.max() + 1)
        if given is not store.features:
            # The rows as given, since points that are equally far from the centre are no repeats.
            yield ExtentComparison(given, *common, groups.max() + 1, groups, keys)
        # No rule fires on fewer rows, such as the set-level features of a single request.
        if table.fields and (effort is THOROUGH or table.sizes.sum() >= FEW):
            sample = Sample.take(table, groups, effort)
            n_groups = min(sample.n_groups, keys.draws)
            of_values, of_levels = np.split(summary.uniform_shares, [sample.values.shape[1]])
            yield ValueComparison(table, *common, n_groups, sample, summary.values.band, of_values)
            for j, field in enumerate(table.fields_of("category")):
                levels = summary.categories[j]
                yield LevelComparison(
                    table, *common, n_groups, sample, j, [field], levels, levels.band, of_levels[j:]
                )


def check_drift(store: Store, schema: Schema, argument: str, frame: Coordinates | None) -> None:
    """Refuse all the faults of one check at once, or else warn once of all the gross changes.

    `argument` is what the user passed the sets as.
    """
    if frame:
        frame.check(store, argument)
    found = list(_problems(store, schema, frame))
    if not found:
        return
    refusing = next((check for check, _ in found if check), None)
    found = [(check, problem) for check, problem in found if check == refusing]
    first = dict[str, str]()  # of what is said of each column
    for _, (name, subject, rest, _) in found:
        first.setdefault(name, f"{subject} of {argument} {rest}")
    changes = list(first.values())
    shown = changes[:_SHOWN_CHANGES]
    if len(changes) > len(shown):
        shown.append(f"{len(changes) - len(shown):,} more columns differ too.")
    if frame and first.keys() & frame.names(store.tables[0]):
        shown.append(_AS_PLACED)
    fix = "Prepare the columns as for fit, or fit again on sets like these."
    message = " ".join([*shown, fix, *([TRANSFORM_INPUT] if argument == "X_val" else [])])
    if refusing:
        refuse(refusing, message)
    warn_of_data(message)


def check_sizes(sets: Store, seen: list[int], leans_on_size: bool) -> None:
    """Warn of even one set of a far size. `seen` is the least and the most of fit.

    If the model `leans_on_size`, refuse a batch in which most of the sets are beyond that range.
    """
    # One more element on each side keeps an empty set quiet beside sets of a few.
    sizes, (least, most) = sets.sizes + 1, seen
    far = (sets.sizes > _FAR_SIZE * max(most, 1)) | (sizes * _FAR_SIZE < least)
    # A history is meant to grow.
    unsafe = far | ((sets.sizes > _UNSAFE_SIZE * most + 1) & (sets.cutoffs is None))
    is_refused = leans_on_size and len(sets) >= BATCH and unsafe.mean() >= 0.5
    far = unsafe if is_refused else far
    if far.any():
        first = int(far.argmax())
        message = (
            f"The size of {far.sum():,} of the {len(sets):,} sets is far outside the {least:,} to "
            f"{most:,} elements of the training sets: set {sets.name_set(first)} has "
            f"{sets.sizes[first]:,}. Only a plain sum, or a target that ignores size, carries over "
            "to such sets. Train on sets of that size too."
        )
        refuse_or_warn("far_sizes", message, is_refused)


def drift_frame(
    store: Store,
    schema: Schema,
    predict: Callable[[Store], np.ndarray],
    frame: Coordinates | None = None,
) -> pd.DataFrame:
    """A row for each column and size, and for the prediction. The largest distance comes first."""
    rows = [row for now in _comparisons(store, schema, frame, THOROUGH) for row in now.rows()]
    names = [*store.names, *map(size_name, store.tables)]
    if seen := schema.predictions:  # an encoder has none
        sets = spaced(len(store), _PREDICTED_SETS)
        predictions = predict(store.take(sets))
        shares = seen.shares(predictions, len(np.unique(group_numbers(store)[sets])))
        rows += [Row("(prediction)", *move) for move in moves(seen, predictions, shares)]
        names.append("(prediction)")

    # Of a vector's components, and of the outputs, the one that moved most stands for them all.
    farthest = {row.name: row for row in sorted(rows[::-1], key=lambda row: row.distance)}
    # A table that had no rows in fit has no summary to compare with.
    shown = [farthest.get(name, Row(name, np.nan, np.nan, 0.0)) for name in names]
    report = pd.DataFrame(shown, index=names).drop(columns="name")
    return report.sort_values("distance", ascending=False, kind="stable")
