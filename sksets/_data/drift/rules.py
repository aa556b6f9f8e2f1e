"""What counts as a gross change since fit: a function for each rule, and its message.

Most rules name some regions, and the least change of a share there that matters. `bands.py` then
also asks that the change be large in its odds, and beyond chance.
"""

import difflib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sksets._data.checks.warning import ENOUGH
from sksets._data.drift.bands import Change
from sksets._data.drift.comparisons import (
    Comparison,
    ExtentComparison,
    LevelComparison,
    ValueComparison,
    size_name,
)
from sksets._data.drift.measures import MISSING, NEW, OUTSIDE, SMALL, Levels, Numbers, outside
from sksets._data.drift.samples import LATEST, REPEATS, SIZE, SPAN
from sksets._data.store.ages import Clock
from sksets._data.store.categories import plain_spellings
from sksets._data.store.export import as_value, show_seconds, show_value
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS

FEW = 4  # sets, rows or values. Fewer prove nothing, so one odd request stays quiet

# The least change of a share that matters.
_TENTH = 0.1  # of the values, where each of them is far out
_LOST = 0.2  # of the values that went missing or are new, or the sets that went empty or repeat
_VANISHED = 0.3  # in a level, or in the sets with a recent row or a long history
MOST = 0.5  # of the values out of range or in one level, and of those lost in a few sets
_SHIFTED = 0.7  # of the values or sizes, to the other side of a quantile
_NEVER = np.inf

# For each measure that changed: the name of its row, the subject of the message, and the rest.
Problems = Iterator[tuple[str, str, str]]


def far_values(now: ValueComparison) -> Problems:
    """Another unit puts values so far from all that fit saw that a single request tells."""
    values, seen = now.sample.values, now.summary.values
    is_far = outside(values, seen.far)
    if np.count_nonzero(is_far) < FEW:  # as in most requests
        return
    counts = outside(values, seen.ranges).sum(0)
    suspects = np.flatnonzero((counts >= FEW) & seen.varies)
    # With over a column per ten fitted sets, about a fifth of new sets set a record in some
    # column. Unless most columns do, it then takes several sets to tell.
    is_chance = 2 * len(suspects) < len(counts) and 10 * len(counts) > now.summary.n_groups
    for j in suspects.tolist():
        column = values[:, j]
        # Later dates are to be expected.
        far = column < seen.far[0, j] if now.fields[j].kind == "datetime" else is_far[:, j]
        groups = now.sample.groups[far]
        evidence = set(groups if is_chance else zip(groups, column[far], strict=True))
        if len(evidence) >= FEW and far.sum() >= _TENTH * (column == column).sum():
            yield _about(now.fields[j], _describe_outside(now, j, far, "far outside"))


def missing_values(now: ValueComparison | LevelComparison) -> Problems:
    """A join that fails, or a field that is no longer sent, leaves gaps."""
    for j, _, _, share, expected in _changes(now, MISSING, _least_loss(now, MISSING)):
        yield _about(now.fields[j], f"is {share:.0%} missing, against {expected:.0%} in fit.")


def values_out_of_range(now: ValueComparison) -> Problems:
    """A model only guesses at values beyond those of training, even where they are not far."""
    for j, *_ in _changes_of_numbers(now, OUTSIDE, MOST):
        is_odd = outside(now.sample.values[:, j], now.summary.values.ranges[:, j])
        yield _about(now.fields[j], _describe_outside(now, j, is_odd, "outside"))


def shrunken_values(now: ValueComparison) -> Problems:
    """A larger unit, a logarithm or zeros for gaps leave 95% of the values small, yet in range."""
    for j, _, _, share, expected in _changes_of_numbers(now, SMALL, 0.95 - now.band.high[SMALL]):
        bound = show_value(now.summary.values.small[j])
        problem = f"has {share:.0%} of its values within {bound} of zero"
        yield _about(now.fields[j], f"{problem}, against {expected:.0%} in fit.")


def shifted_values(now: ValueComparison) -> Problems:
    """Clipping or another scale moves most values to the other side of a quantile."""
    if not now.store.flat:  # whose rows are often picked or set by value, as for partial dependence
        for change in _changes_of_numbers(now, np.s_[:OUTSIDE], _SHIFTED, _SHIFTED):
            shift = _describe_shift(change, now.summary.values, show_value, "its rows")
            yield _about(now.fields[change.measure], f"has values {shift}")


def new_levels(now: LevelComparison) -> Problems:
    """Respelled categories, or text in another language, mean nothing to the model."""
    seen, field = now.levels, now.fields[0]
    if now.n_groups < FEW:  # a quick way out for most single requests
        codes = set(now.sample.codes[:, now.position].tolist()) - {-1}
        if sum(field.levels[code] not in seen.places for code in codes) < FEW:
            return
    for change in _changes(now, NEW, _least_loss(now, NEW)):
        example = next(level for level in now.commonest if level not in seen.places)
        noun = "words" if seen.of_words else "categories"
        problem = f"has {change.share:.0%} new {noun}, such as {example!r}. {_hint(example, seen)}"
        # Where some levels stayed, one that vanished is probably the one that was renamed.
        if now.n_groups >= ENOUGH and change.share < 1:
            problem += "".join(f" It {rest}" for _, _, rest in shifted_levels(now))
        yield _about(field, problem)


def shifted_levels(now: LevelComparison) -> Problems:
    """A filter upstream loses a common level, and a default value lets one take over."""
    # Words come and go, and a flat table's rows are often picked by value.
    if not now.levels.of_words and not now.store.flat:
        for _, level, _, share, expected in _changes(now, np.s_[:NEW], MOST, _VANISHED):
            problem = f"is {show_value(now.levels.known[level])!r} in {share:.0%} of its rows"
            yield _about(now.fields[0], f"{problem}, against {expected:.0%} in fit.")


def repeated_rows(now: ExtentComparison) -> Problems:
    """A join or a second load doubles rows, so that fewer sets are free of repeats."""
    if any(_changes(now, np.s_[:OUTSIDE, REPEATS], _NEVER, _LOST)):
        problem = (
            f"has {np.nanmean(now.values[:, REPEATS]):.0%} of a set's rows repeated, against "
            f"typically {now.summary.extents.medians[REPEATS]:.0%} in fit. A join or a second load "
            "may have duplicated them."
        )
        yield size_name(now.table), f"Table {now.table.name!r}", problem


def empty_sets(now: ExtentComparison) -> Problems:
    """Keys that no longer match leave sets with no rows."""
    for *_, share, expected in _changes(now, (MISSING, SIZE), _least_loss(now, (MISSING, SIZE))):
        problem = f"has no rows for {share:.0%} of the sets, against {expected:.0%} in fit."
        yield size_name(now.table), f"Table {now.table.name!r}", problem


def shifted_sizes(now: ExtentComparison) -> Problems:
    """A sample or a filter upstream changes every count and sum."""
    for change in _changes(now, np.s_[:OUTSIDE, SIZE], _SHIFTED, _SHIFTED):
        of_table = "" if now.table.name == ELEMENTS else f" of table {now.table.name!r}"
        shift = _describe_shift(change, now.summary.extents, show_value, "the sets")
        yield size_name(now.table), f"The size{of_table}", f"is {shift}"


def far_ages(now: ExtentComparison) -> Problems:
    """Another unit gives ages of over five times the greatest in fit. Mere ageing hardly does."""
    time, greatest = now.table.time, now.summary.extents.ranges[1, SPAN]
    if time is None or not greatest > 0 or now.table.sizes.sum() < FEW:
        return
    ages = Clock(now.store).ages(now.table, *now.table.spaced(now.effort.rows))
    far = ages[ages > 5 * greatest]
    if len(far) >= max(FEW, _TENTH * len(ages)):
        example, most = map(_show_age(time), (np.median(far), greatest))
        problem = f"gives its rows ages such as {example}, where fit saw at most {most}."
        yield _about(time, f"{problem} Check its unit, and the cutoff.")


def stale_table(now: ExtentComparison) -> Problems:
    """A feed that stopped has lost its recent rows. That the old ones get older is ordinary."""
    edges, medians = now.summary.extents.edges[:, LATEST], now.summary.extents.medians
    # Where few sets ever have a recent row, it still tells if none has one for a long time. That
    # is a loss of 4% of the sets, over 3% of a typical history.
    min_fall = np.where(edges >= 0.03 * medians[SPAN], 0.04, _VANISHED)
    min_fall[edges > np.nextafter(medians[LATEST], np.inf)] = _NEVER
    for change in _changes(now, np.s_[:OUTSIDE, LATEST], _SHIFTED, min_fall):
        advice = "Check that the table is not stale, and has the same unit and clock."
        yield _about_age(now, change, "latest", advice)


def short_histories(now: ExtentComparison) -> Problems:
    """An export that goes less far back than in fit has lost its old rows."""
    for change in _changes(now, np.s_[:OUTSIDE, SPAN], _VANISHED):
        advice = "Check that the table goes back as far, and has the same unit."
        yield _about_age(now, change, "earliest", advice)


# The rules for each kind of comparison, with the fewest groups that each needs: more where no one
# set is odd, as with a common level. Of several that fire for one row, the first tells the most.
RULES: dict[type, dict[Callable[[Any], Problems], int]] = {
    ValueComparison: {
        far_values: 1,
        missing_values: FEW,
        values_out_of_range: FEW,
        shrunken_values: ENOUGH,
        shifted_values: ENOUGH,
    },
    LevelComparison: {new_levels: 1, missing_values: FEW, shifted_levels: ENOUGH},
    ExtentComparison: {
        repeated_rows: ENOUGH,
        empty_sets: ENOUGH,
        shifted_sizes: ENOUGH,
        far_ages: 1,
        stale_table: ENOUGH,
        short_histories: ENOUGH,
    },
}


def _changes(
    now: Comparison, where: Any, min_rise: Any, min_fall: Any = _NEVER
) -> Iterator[Change]:
    return now.band.changes(now.shares, where, min_rise, min_fall)


def _changes_of_numbers(now: ValueComparison, *arguments: Any) -> Iterator[Change]:
    """Later dates are to be expected, and the model ignores a column that was constant."""
    for change in _changes(now, *arguments):
        if (
            now.fields[change.measure].kind != "datetime"
            and now.summary.values.varies[change.measure]
        ):
            yield change


def _least_loss(now: Comparison, where: Any) -> np.ndarray:
    """The rise in what is missing or new that matters, as a part of what fit had left to lose."""
    return (1 - now.band.high[where]) * (_LOST if now.n_groups >= ENOUGH else MOST)


def _about(field: Field, problem: str) -> tuple[str, str, str]:
    return field.name, f"Column {field.name!r}", problem


def _about_age(
    now: ExtentComparison, change: Change, row: str, advice: str
) -> tuple[str, str, str]:
    time = now.table.columns[-1]  # only a table with a time has ages
    shift = _describe_shift(change, now.summary.extents, _show_age(time), "the sets")
    return _about(time, f"gives the {row} row an age {shift} {advice}")


def _show_age(time: Field) -> Callable[[float], str]:
    return show_seconds if time.kind == "datetime" else show_value


def _describe_outside(now: ValueComparison, j: int, is_odd: np.ndarray, how: str) -> str:
    values = now.sample.values[:, j]
    shown = *now.summary.values.ranges[:, j], np.sort(values[is_odd])[is_odd.sum() // 2]
    low, high, example = (show_value(as_value(number, now.fields[j])) for number in shown)
    share = is_odd.sum() / (values == values).sum()
    return (
        f"has {share:.0%} of its values {how} the {low} to {high} that fit saw, such as {example}."
    )


def _describe_shift(change: Change, seen: Numbers, show: Callable[[float], str], whole: str) -> str:
    j, edge, is_fall, share, expected = change
    bound = show(seen.edges[min(edge, len(seen.edges) - 2), j])  # the last is just over that one
    if is_fall:
        return f"over {bound} in {1 - share:.0%} of {whole}, against {1 - expected:.0%} in fit."
    return f"under {bound} in {share:.0%} of {whole}, against {expected:.0%} in fit."


def _hint(level: str, seen: Levels) -> str:
    """The known level that a new one resembles, or else the commonest ones."""
    plain, *others = plain_spellings([level, *seen.known])
    near = difflib.get_close_matches(plain[:100], others, 1)
    if near and not seen.of_words:
        return f"Did you mean {seen.known[others.index(near[0])]!r}?"
    return f"fit saw {', '.join(map(repr, seen.known[:3]))}{' and others' * (len(others) > 3)}."
