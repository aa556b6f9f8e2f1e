"""What counts as a gross change since fit: a function for each rule, and its message.

Most rules name some regions, and the least change of a share there that matters. `bands.py` then
also asks that the change be large in its odds, and beyond chance. A change is a *fault*, which is
refused, only if `faults.py` finds that no segment of the sets explains it. Any other is a warning.
"""

import difflib
from collections.abc import Callable, Iterator
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from sksets._data.checks.warning import ENOUGH, NEARLY_ALL
from sksets._data.drift import faults
from sksets._data.drift.bands import Change, gross_rises
from sksets._data.drift.comparisons import (
    Comparison,
    ExtentComparison,
    LevelComparison,
    ValueComparison,
    size_name,
)
from sksets._data.drift.faults import FEW, MOST, exceeds_segment
from sksets._data.drift.measures import MISSING, NEW, OUTSIDE, SMALL, Levels, Numbers, outside
from sksets._data.drift.samples import LATEST, REPEATS, SIZE, SPAN
from sksets._data.store.categories import plain_spellings
from sksets._data.store.export import as_value, show_seconds, show_value
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS

BATCH = 10  # groups. Fewer are a request, which may be odd and is never refused

# The least change of a share that matters.
_TENTH = 0.1  # of the values, where each of them is far out
_LOST = 0.2  # of the values that went missing or are new, or the sets that went empty or repeat
_VANISHED = 0.3  # in a level, or in the sets with a recent row or a long history
_GONE = 0.4  # of the values or the sets' rows, for a fault. That is half, less chance
_SHIFTED = 0.7  # of the values or sizes, to the other side of a quantile
_NEVER = np.inf

# Times the longest pause so far. An outage often sets such a record, but hardly triples it.
_LONG_SILENCE, _STOPPED = 1.5, 3
_TYPO = 0.8  # how alike, by difflib, a word and its misspelling are
_CHECK_THE_FEED = "Check that the table is not stale, and has the same unit and clock."


class Problem(NamedTuple):
    """A gross change in one measure."""

    name: str  # of its row in the table of drift
    subject: str  # of the message
    rest: str
    is_fault: bool


Problems = Iterator[Problem]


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
        is_date = now.fields[j].kind == "datetime"
        far = column < seen.far[0, j] if is_date else is_far[:, j]
        groups = now.sample.groups[far]
        evidence = set(groups if is_chance else zip(groups, column[far], strict=True))
        share = far.sum() / (column == column).sum()
        if len(evidence) >= FEW and share >= _TENTH:
            is_varied = seen.small[j] > 0 or _n_distinct(now, j) >= FEW
            is_fault = share >= NEARLY_ALL and is_varied and not is_date
            is_fault = is_fault and not faults.holds_candidates(now, now.fields[j])
            yield _about(now.fields[j], _describe_outside(now, j, far, "far outside"), is_fault)


def rescaled_values(now: ValueComparison) -> Problems:
    """Another unit multiplies all values alike, though many may stay in range."""
    factors = faults.unit_factors(now)
    for j in np.flatnonzero((factors != 1) & now.summary.values.varies).tolist():
        problem = f"has values about {factors[j]:.2g} times those in fit, as in another unit."
        is_later = now.fields[j].kind == "datetime" and 1 / FEW < factors[j] < FEW
        if _n_distinct(now, j) > 1 and not is_later:
            yield _about(now.fields[j], problem, True)


def constant_values(now: ValueComparison) -> Problems:
    """A default fills a column that is no longer sent."""
    least, most = np.fmin.reduce(now.sample.values), np.fmax.reduce(now.sample.values)
    for j, *_ in _changes_of_numbers(now, np.s_[:OUTSIDE], _VANISHED, _VANISHED):
        if least[j] == most[j] and exceeds_segment(now, 1, now.uniform_shares[j]):
            problem = f"is {show_value(least[j])} in all its rows, but varied within sets in fit."
            yield _about(now.fields[j], problem, True)


def missing_values(now: ValueComparison | LevelComparison) -> Problems:
    """A join that fails, or a field that is no longer sent, leaves gaps."""
    for j, _, _, share, expected in _changes(now, MISSING, _least_loss(now, MISSING)):
        # A segment with no value at all needs sets in which the gaps came together.
        usual = min(expected, now.uniform_shares[j]) if share == 1 else expected
        problem = f"is {share:.0%} missing, against {expected:.0%} in fit."
        yield _about(now.fields[j], problem, _is_gone(now, share, usual))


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
        # The smallest values of sorted data come right up to the least of the others.
        column, least = now.sample.values[:, j], now.summary.values.ranges[0, j]
        is_fault = np.mean((column > 0) & (column < least / FEW)) >= NEARLY_ALL
        yield _about(now.fields[j], f"{problem}, against {expected:.0%} in fit.", is_fault)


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
        used = set(now.sample.codes[:, now.position].tolist()) - {-1}
        if sum(field.levels[code] not in seen.places for code in used) < FEW:
            return
    for *_, share, expected in _changes(now, NEW, _least_loss(now, NEW)):
        codes, levels, _ = now.draws
        example = mode(level for level in levels[codes[codes >= 0]] if level not in seen.places)
        noun = "words" if seen.of_words else "categories"
        problem = f"has {share:.0%} new {noun}, such as {example!r}. {_hint(example, seen)}"
        # Where some levels stayed, one that vanished is probably the one that was renamed.
        if now.n_groups >= ENOUGH and share < 1:
            problem += "".join(f" It {shifted.rest}" for shifted in shifted_levels(now))
        yield _about(field, problem, faults.is_respelled(now, share, expected))


def dominant_level(now: LevelComparison) -> Problems:
    """A default takes over a column. Where sets kept to one level in fit, it is a segment."""
    level, share, expected = now.commonest
    rise = gross_rises(np.array(share), np.array(expected), np.array(now.n_groups), _VANISHED)
    if rise and share >= NEARLY_ALL and exceeds_segment(now, share, now.uniform_shares[0]):
        problem = f"is {show_value(level)!r} in {share:.0%} of its rows, against at most"
        yield _about(now.fields[0], f"{problem} {expected:.0%} in fit.", True)


def shifted_levels(now: LevelComparison) -> Problems:
    """A filter upstream loses a common level, and so does a segment."""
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
        yield _about_table(now, problem, faults.is_doubled(now))


def empty_sets(now: ExtentComparison) -> Problems:
    """Keys that no longer match leave sets with no rows."""
    for *_, share, expected in _changes(now, (MISSING, SIZE), _least_loss(now, (MISSING, SIZE))):
        problem = f"has no rows for {share:.0%} of the sets, against {expected:.0%} in fit."
        is_fault = _is_gone(now, share, expected) and not faults.may_be_new_keys(now)
        yield _about_table(now, problem, is_fault)


def shifted_sizes(now: ExtentComparison) -> Problems:
    """A sample or a filter upstream changes every count and sum."""
    for change in _changes(now, np.s_[:OUTSIDE, SIZE], _GONE, _SHIFTED):
        of_table = "" if now.table.name == ELEMENTS else f" of table {now.table.name!r}"
        shift = _describe_shift(change, now.summary.extents, show_value, "the sets")
        is_fault = faults.is_thinned(now, change.share, change.expected)
        rest = f"is {shift}{' Rows may have been lost.' * bool(is_fault)}"
        if is_fault or abs(change.share - change.expected) >= _SHIFTED:
            yield Problem(size_name(now.table), f"The size{of_table}", rest, is_fault)


def far_ages(now: ExtentComparison) -> Problems:
    """Another unit gives ages of over five times the greatest in fit. Mere ageing hardly does."""
    time, greatest = now.table.time, now.summary.extents.ranges[1, SPAN]
    if time is None or not greatest > 0 or now.table.sizes.sum() < FEW:
        return
    ages = now.ages(now.effort)
    far = ages[ages > 5 * greatest]
    if len(far) >= max(FEW, _TENTH * len(ages)):
        example, most = map(_show_age(time), (np.median(far), greatest))
        problem = f"gives its rows ages such as {example}, where fit saw at most {most}."
        yield _about(
            time, f"{problem} Check its unit, and the cutoff.", len(far) > MOST * len(ages)
        )


def silent_table(now: ExtentComparison) -> Problems:
    """The sets that share a busy key all go stale together, so only the length of the gap tells."""
    age, multiple = faults.silence(now) if now.is_linked and now.table.time else (0.0, 0.0)
    if multiple > _LONG_SILENCE:
        time = now.table.columns[-1]
        problem = f"has no row for the {_show_age(time)(age)} before the latest cutoff, far longer"
        problem += f" than it ever paused. {_CHECK_THE_FEED}"
        yield _about(time, problem, multiple > _STOPPED and faults.shows_whole_table(now))


def stale_table(now: ExtentComparison) -> Problems:
    """A feed that stopped has lost its recent rows. That the old ones get older is ordinary."""
    edges, medians = now.summary.extents.edges[:, LATEST], now.summary.extents.medians
    # Where few sets ever have a recent row, it still tells if none has one for a long time. That
    # is a loss of 4% of the sets, over 3% of a typical history.
    min_fall = np.where(edges >= 0.03 * medians[SPAN], 0.04, _VANISHED)
    min_fall[edges > now.summary.recent_age] = _NEVER
    for change in _changes(now, np.s_[:OUTSIDE, LATEST], _SHIFTED, min_fall):
        is_fault = change.is_fall and faults.shows_whole_table(now) and faults.has_stopped(now)
        yield _about_age(now, change, "latest", _CHECK_THE_FEED, is_fault)


def short_histories(now: ExtentComparison) -> Problems:
    """An export that goes less far back than in fit has lost its old rows."""
    for change in _changes(now, np.s_[:OUTSIDE, SPAN], _VANISHED):
        advice = "Check that the table goes back as far, and has the same unit."
        is_fault = faults.is_cut_short(now, change.share, change.expected)
        yield _about_age(now, change, "earliest", advice, is_fault)


# The rules for each kind of comparison. Each has the name that allows it, and the fewest groups
# that it needs: more where no one set is odd, as with a common level. Of several that fire for one
# row, the first tells the most.
RULES: dict[type, list[tuple[Callable[[Any], Problems], str, int]]] = {
    ValueComparison: [
        (far_values, "changed_values", 1),
        (missing_values, "changed_values", FEW),
        (rescaled_values, "changed_values", BATCH),
        (constant_values, "changed_values", ENOUGH),
        (values_out_of_range, "changed_values", FEW),
        (shrunken_values, "changed_values", ENOUGH),
        (shifted_values, "changed_values", ENOUGH),
    ],
    LevelComparison: [
        (new_levels, "changed_levels", 1),
        (missing_values, "changed_values", FEW),
        (dominant_level, "changed_levels", ENOUGH),
        (shifted_levels, "changed_levels", ENOUGH),
    ],
    ExtentComparison: [
        (far_ages, "changed_values", 1),
        (silent_table, "stale_table", ENOUGH),
        (stale_table, "stale_table", ENOUGH),
        (repeated_rows, "changed_rows", ENOUGH),
        (empty_sets, "changed_rows", ENOUGH),
        (shifted_sizes, "changed_rows", ENOUGH),
        (short_histories, "changed_rows", ENOUGH),
    ],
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


def _is_gone(now: Comparison, share: float, expected: float) -> bool:
    return share - expected >= _GONE * (1 - expected) and exceeds_segment(now, share, expected)


def _n_distinct(now: ValueComparison, j: int) -> int:
    """A month or a version has only a value or two in a batch, and may jump anywhere."""
    return int((~np.isnan(np.unique(now.sample.values[:, j]))).sum())


def _about(field: Field, problem: str, is_fault: bool = False) -> Problem:
    return Problem(field.name, f"Column {field.name!r}", problem, is_fault)


def _about_table(now: ExtentComparison, problem: str, is_fault: bool) -> Problem:
    return Problem(size_name(now.table), f"Table {now.table.name!r}", problem, is_fault)


def _about_age(
    now: ExtentComparison, change: Change, row: str, advice: str, is_fault: bool
) -> Problem:
    time = now.table.columns[-1]  # only a table with a time has ages
    shift = _describe_shift(change, now.summary.extents, _show_age(time), "the sets")
    return _about(time, f"gives the {row} row an age {shift} {advice}", is_fault)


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
    # Codes resemble each other by design, so one is misspelt only in its case or spaces.
    is_code = level.isupper() or any(map(str.isdigit, level))
    near = difflib.get_close_matches(plain[:100], others, 1, 1 if is_code else _TYPO)
    if near and not seen.of_words:
        return f"Did you mean {seen.known[others.index(near[0])]!r}?"
    return f"fit saw {', '.join(map(repr, seen.known[:3]))}{' and others' * (len(others) > 3)}."
