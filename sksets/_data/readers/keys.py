"""Finding which rows of a long table belong to which set, with no loop over the sets."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import is_allowed, refuse
from sksets._data.checks.spellings import (
    check_rounded_keys,
    levels_of,
    look_unlike,
    merged_spellings,
    spellings_among,
    tidy_forms,
)
from sksets._data.checks.warning import warn_of_data
from sksets._data.readers.frames import open_frame, row_labels, take_values, to_series
from sksets._data.readers.lists import read_named
from sksets._data.store.field import object_array, pack
from sksets._data.store.hashing import hash_values
from sksets._data.store.store import NO_KEY, Store
from sksets._data.store.table import expand

_FEW_KEYS = 10  # may well have no rows in a table, as those of a request often do
_MAX_NEW_SHARE = 0.5  # of a table's number of keys. More that all lack rows are hardly all new
_SPELL_ALIKE = " Spell the keys alike in both."
# What polars leaves as text, and pandas reads as missing. Among names, "NA" may be Namibia.
_GAPS, _DIGIT = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "nan", "NaN"}, re.compile(r"\d")
_NUMERAL = re.compile(r"\s*-?\d")
_SPELLED_TYPES = {"numbers", "text", "bytes", "mixed", "mixed-integer"}  # a UUID is "mixed"
_KEY_TYPES = {
    "integer": "numbers",
    "floating": "numbers",
    "mixed-integer-float": "numbers",
    "decimal": "numbers",
    "string": "text",
    "date": "dates",
    "datetime": "dates",
    "datetime64": "dates",
}


class Keys(NamedTuple):
    """The key of every row, as codes into ``ids``, which are in order of first appearance.

    The code -1 marks a row that belongs to no set.
    """

    ids: pd.Index
    codes: np.ndarray  # one per run of equal keys, or one per row when runs is None
    runs: np.ndarray | None = None  # offsets of the runs

    def per_row(self) -> np.ndarray:
        return self.codes if self.runs is None else self.codes.repeat(np.diff(self.runs))

    def recoded(self, ids: pd.Index, places: np.ndarray) -> "Keys":
        """The same rows, coded by other `ids`. `places` has each key's position there, or -1."""
        return Keys(ids, np.append(places, -1)[self.codes], self.runs)


def read_keys(columns: Mapping[Hashable, pd.Series], table: str, may_lack: bool = False) -> Keys:
    """Number the keys. Where a key's rows mostly follow each other, only each run is hashed."""
    runs = _find_runs(list(columns.values()))
    if runs is not None:
        columns = {label: column.iloc[runs[:-1]] for label, column in columns.items()}
    parts = [_factorize(column, label, table) for label, column in columns.items()]
    for codes, ids in parts:
        if codes.min(initial=0) < 0 and not may_lack:
            row = codes.argmin() if runs is None else runs[codes.argmin()]
            raise ValueError(
                f"The key {ids.name!r} of {table} is missing in row {row}. Drop the rows that have "
                "no key, or fill it in."
            )
        if codes.min(initial=0) < 0:  # number the other rows alone
            others = {label: column[codes >= 0] for label, column in columns.items()}
            present = read_keys(others, table, may_lack)
            codes[codes >= 0] = present.per_row()
            return Keys(present.ids, codes, runs)
    codes, ids = parts[0]
    if len(parts) > 1:
        # Fold in a column at a time. Numbering anew after each keeps the codes from overflowing.
        for other_codes, other_ids in parts[1:]:
            codes = pd.factorize(codes * len(other_ids) + other_codes)[0]
        # Codes count up in order of appearance, so each new maximum is a key's first row.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        ids = pd.MultiIndex(
            [part for _, part in parts], [c[firsts] for c, _ in parts], names=list(columns)
        )
    return Keys(ids, codes, runs)


def are_empty(columns: Iterable[Any], rows: np.ndarray) -> np.ndarray:
    """Whether each of some rows has only missing values and blank text."""
    cells = (to_series(take_values(column, rows)).astype(object) for column in columns)
    return np.all([own.isna() | own.astype(str).str.fullmatch(r"\s*") for own in cells], axis=0)


def merge_spellings(keys: Keys) -> Keys:
    """One key for all the ways in which it is written. Keys that need no merging stay as given."""
    changes = [merged_spellings(level) for level in levels_of(keys.ids)]
    if not any(changes):
        return keys
    places, ids = _respelled(keys.ids, changes).factorize(use_na_sentinel=False)
    return keys.recoded(ids.set_names(keys.ids.names), places)


def key_hashes(keys: Keys) -> np.ndarray:
    """A uint64 for each row's key, or `NO_KEY`.

    Folders store these and compare them between pieces. So they depend only on the key's tidy form,
    and not on its type, on the other keys or on the order of its columns.
    """
    codes = keys.ids.codes if isinstance(keys.ids, pd.MultiIndex) else [slice(None)]
    columns = sorted(zip(levels_of(keys.ids), codes, strict=True), key=lambda own: str(own[0].name))
    hashes = (
        pd.util.hash_array(object_array(tidy_forms(level)), categorize=False)[own]
        for level, own in columns
    )
    return np.append(hash_values(*hashes), NO_KEY)[keys.per_row()]


def match_keys(keys: Keys, table: str, ids: pd.Index, other: str, *, strict: bool) -> Keys:
    """Recode a table's keys as positions in `ids`. Others are refused if `strict`, and else -1.

    Only the keys that are not found as they are get a second look, by their spelling.
    """
    check_same_types(keys.ids, table, ids, other, may_spell=True)
    if not len(keys.ids) or keys.ids.equals(ids):
        return keys._replace(ids=ids)
    places = _places(keys.ids, ids)
    if len(ids) and places.min() < 0:
        lost = keys.ids[places < 0]
        levels = zip(levels_of(lost), levels_of(ids), strict=True)
        changes = [spellings_among(ours, table, theirs, other) for ours, theirs in levels]
        if any(changes):
            places[places < 0] = _places(_respelled(lost, changes), ids)
    if strict and (places < 0).any():
        raise ValueError(
            f"{(places < 0).sum():,} of the keys in {key_names(ids)} of {table} are not in "
            f"{other}, such as {show_keys(keys.ids[places < 0])}. Add them to {other}, or filter "
            "their elements out."
        )
    return keys.recoded(ids, places)


def match_tables(
    found: dict[str, Keys], ids: pd.Index, other: str, *, strict: bool, by_column: bool = False
) -> list[Keys]:
    """`match_keys` for each table. One in which no key matches is refused, unless by chance.

    The table with the most keys stands for all the keys that there are. That tells how many of the
    `ids` each other table should have. Where the `ids` are candidates, all their pairs may be new,
    so `by_column` refuses only for a column whose own values are unknown, and many or unlike.
    """
    matched = [match_keys(keys, table, ids, other, strict=strict) for table, keys in found.items()]
    meets = [keys.codes.max(initial=-1) >= 0 for keys in matched]
    n_keys = max(1, len(ids), *(len(keys.ids) for keys in found.values()))
    for (table, keys), does_meet in zip(found.items(), meets, strict=True):
        share = len(keys.ids) / n_keys if any(meets) else min(len(keys.ids), 1)
        if does_meet or share * len(ids) <= _FEW_KEYS:
            continue
        columns = _unmatched_columns(keys.ids, table, ids, other)
        if not by_column or any(
            len(theirs) > _FEW_KEYS or look_unlike(ours, theirs) for ours, theirs in columns
        ):
            refuse(
                "unmatched_keys", _describe_unmatched(keys.ids, table, ids, other) + _SPELL_ALIKE
            )
    return matched


def match_linked(keys: Keys, table: str, ids: pd.Index) -> Keys:
    """`match_keys` for a table under another key than the sets' own, whose `ids` may all be new.

    A batch of new products meets no row, and nor need any pair of a customer and a product. So a
    table is refused only if one column of its key has no value in common with `sets`, and is
    written in another way. Values that look alike get a warning if they are very many.
    """
    matched = match_keys(keys, table, ids, "`sets`", strict=False)
    if matched.codes.max(initial=-1) >= 0 or is_allowed("unmatched_keys"):
        return matched
    for ours, theirs in _unmatched_columns(keys.ids, table, ids, "`sets`"):
        problem = _describe_unmatched(ours, table, theirs, "`sets`")
        if len(theirs) > _FEW_KEYS and look_unlike(ours, theirs):
            refuse("unmatched_keys", problem + _SPELL_ALIKE)
        elif len(theirs) > _FEW_KEYS and _FEW_KEYS < len(ours) <= len(theirs) / _MAX_NEW_SHARE:
            warn_of_data(f"{problem} If those keys are all new, pass allow='unmatched_keys'.")
    return matched


def _unmatched_columns(
    keys: pd.Index, table: str, ids: pd.Index, other: str
) -> Iterator[tuple[pd.Index, pd.Index]]:
    """The values on both sides, for each column of the key in which they have none in common."""
    for ours, theirs in zip(levels_of(keys), levels_of(ids), strict=True):
        found = match_keys(Keys(ours, np.arange(len(ours))), table, theirs, other, strict=False)
        if len(ours) and found.codes.max() < 0:
            yield ours, theirs


def _describe_unmatched(keys: pd.Index, table: str, ids: pd.Index, other: str) -> str:
    return (
        f"No key in {key_names(ids)} of {table} is in {other}, so none of its rows would count: it "
        f"has {show_keys(keys)}, and {other} has {show_keys(ids)}."
    )


def _places(keys: pd.Index, ids: pd.Index) -> np.ndarray:
    theirs, ours = _exactly_comparable([ids, keys])
    return theirs.get_indexer(ours)


def _respelled(ids: pd.Index, changes: list[dict[Any, Any]]) -> pd.Index:
    """`changes` has a dict for each column of the key, from an old spelling to the new."""
    parts = [ids.get_level_values(j) for j in range(ids.nlevels)]
    parts = [
        pd.Index([own.get(key, key) for key in part.tolist()], name=part.name) if own else part
        for part, own in zip(parts, changes, strict=True)
    ]
    return pd.MultiIndex.from_arrays(parts) if parts[1:] else parts[0]


def stack_ids(parts: list[pd.Index]) -> pd.Index:
    first, *others = _exactly_comparable(parts)
    if isinstance(first, pd.MultiIndex) or first.dtype != object:
        return first.append(others)
    # pandas would infer a type for the whole, which for large integers is a float.
    return pd.Index(np.concatenate([first, *others]), name=first.name, dtype=object)


def _exactly_comparable(parts: list[pd.Index]) -> list[pd.Index]:
    """Signed and unsigned integers, or integers and floats, would meet as inexact floats."""
    if isinstance(parts[0], pd.MultiIndex):
        levels = zip(*(ids.levels for ids in parts), strict=True)
        by_part = zip(*(_exactly_comparable(list(same)) for same in levels), strict=True)
        return [ids.set_levels(own) for ids, own in zip(parts, by_part, strict=True)]
    kinds = {ids.dtype.kind for ids in parts}
    if len(kinds) == 1 or not kinds <= set("iuf"):
        return parts
    is_exact = all(not len(ids) or -(2**53) < ids.min() <= ids.max() < 2**53 for ids in parts)
    common = np.float64 if "f" in kinds else np.int64
    return [ids.astype(common if is_exact else object) for ids in parts]


def check_same_types(
    ids: pd.Index, table: str, other_ids: pd.Index, other: str, *, may_spell: bool = False
) -> None:
    """With `may_spell`, types that can be matched by their spelling may differ, as 7 and "7" do."""
    for part in range(ids.nlevels if len(ids) and len(other_ids) else 0):
        ours, theirs = ids.get_level_values(part), other_ids.get_level_values(part)
        if _key_type(ours) != _key_type(theirs) and not (may_spell and _may_meet(ours, theirs)):
            raise ValueError(
                f"The key {ours.name!r} has different types in the two tables: {_key_type(ours)} "
                f"such as {show_keys(ours[:1])} in {table}, but {_key_type(theirs)} such as "
                f"{show_keys(theirs[:1])} in {other}. Cast one of them to the other's type."
            )


def _may_meet(*parts: pd.Index) -> bool:
    by_type = {_key_type(part): part for part in parts}
    if set(by_type) == {"numbers", "text"}:
        return any(map(_NUMERAL.match, by_type["text"]))
    return set(by_type) <= _SPELLED_TYPES


def arrange_in_time(keys: Keys, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Like `arrange`, but each key's rows ascend in time, and the code -1 is left out."""
    codes = keys.per_row()
    rows = np.flatnonzero(codes >= 0)
    sizes = np.bincount(codes[rows], minlength=len(keys.ids))
    if times is not None:
        rows = rows[times[rows].argsort(kind="stable")]
    return sizes, rows[_stable_order(codes[rows])]


def arrange(keys: Keys, times: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each key's number of rows, and their stable order (None if already in order).

    Where the codes are those of runs, only the runs are sorted, and then each gives its rows. To
    save memory, the order may overwrite ``keys.codes``.
    """
    codes, runs = keys.codes, keys.runs
    if times is not None or codes.min(initial=0) < 0:
        return arrange_in_time(keys, times)
    lengths = None if runs is None else np.diff(runs)
    sizes = np.bincount(codes, lengths, minlength=len(keys.ids)).astype(np.int64, copy=False)
    if (codes[1:] >= codes[:-1]).all():
        return sizes, None
    order = _stable_order(codes)
    return sizes, order if runs is None else expand(runs[order], np.diff(runs)[order])


def stored_labels(table: Any, order: np.ndarray | None) -> pd.Index | None:
    """Return each stored element's row label, or its row position if the table has no labels."""
    labels = row_labels(table)
    if order is None:
        return labels
    return pd.Index(order, copy=False) if labels is None else labels.take(order)


def group_groupby(groups: Any) -> Store:
    """Read a pandas GroupBy, with the sets in the order of its own results."""
    table = groups.obj
    codes = groups.ngroup().to_numpy(dtype=np.float64, na_value=np.nan)
    keyless, given = np.flatnonzero(~(codes >= 0)), open_frame(pd.DataFrame(table))
    if len(keyless) and len(filled := keyless[~are_empty(given.values(), keyless)]):
        raise ValueError(
            f"The GroupBy has a missing key in row {filled[0]}. Drop the rows that have no key, or "
            "fill it in."
        )
    sizes = groups.size()
    if isinstance(sizes, pd.DataFrame):  # with as_index=False
        sizes = sizes.set_index(list(sizes.columns[:-1])).iloc[:, 0]
    for level in levels_of(sizes.index):
        check_rounded_keys(level.dropna(), map(str, level), "the GroupBy")
    # ngroup may skip the unobserved categories that size lists.
    ranks = Keys(sizes.index, pd.factorize(codes, sort=True)[0])
    keys = merge_spellings(ranks.recoded(sizes.index, np.flatnonzero(sizes.to_numpy())))
    counts, order = arrange(keys)

    # count names the selected columns without taking rows, which fails if they are big-endian.
    wanted = set(pd.DataFrame(groups.count()).columns) - set(groups.exclusions)
    columns = {k: c for k, c in given.items() if k in wanted or table.ndim == 1}
    fields, named = read_named(columns)
    return Store.from_elements(
        pack(fields, order),
        counts,
        named=named,
        ids=keys.ids,
        labels=stored_labels(table, order),
    )


def _stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort, which may overwrite the codes."""
    codes, bits = codes.astype(np.int64, copy=False), len(codes).bit_length()
    if bits + int(codes.max(initial=0)).bit_length() > 63:
        return np.argsort(codes, kind="stable")
    # Sorting (code, row) packed in one integer is several times faster than a stable argsort.
    codes <<= bits
    for start in range(0, len(codes), 2**16):
        chunk = codes[start : start + 2**16]
        chunk |= np.arange(start, start + len(chunk))
    codes.sort()
    codes &= (1 << bits) - 1
    return codes


def _find_runs(columns: list[pd.Series]) -> np.ndarray | None:
    """Return the offsets of the runs of equal keys, if hashing only those saves time."""
    length = len(columns[0])
    changes = np.zeros(length + 1, dtype=bool)
    changes[[0, -1]] = True
    for column in columns:
        column = column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
        if not isinstance(column.dtype, np.dtype) or column.dtype == object:
            return None
        values = column.to_numpy()
        changes[1:-1] |= values[1:] != values[:-1]
    return np.flatnonzero(changes) if 2 * np.count_nonzero(changes) <= length else None


def _factorize(column: pd.Series, label: Hashable, table: str) -> tuple[np.ndarray, pd.Index]:
    """A key that is missing or blank gets the code -1."""
    # Ascending integers are distinct, which is ten times as quick to see as by hashing.
    is_integer = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
    if is_integer and (column.to_numpy()[1:] > column.to_numpy()[:-1]).all():
        return np.arange(len(column)), pd.Index(column.to_numpy(), name=label, copy=True)
    try:
        codes, ids = pd.factorize(column)
    except TypeError:
        raise TypeError(
            f"The key {label!r} of {table} holds lists or other values that cannot be keys. "
            "Use numbers, strings or dates."
        ) from None
    if isinstance(ids, pd.CategoricalIndex):
        ids = ids.categories.take(ids.codes)
    found = ids.inferred_type
    is_mixed = found.startswith("mixed") and any(isinstance(key, str) for key in ids)
    if is_mixed and not all(isinstance(key, str | Number) for key in ids):
        raise ValueError(
            f"The key {label!r} of {table} mixes text with values that are neither text nor "
            "numbers, such as dates. Cast it to one type."
        )
    texts = list(map(str, ids)) if is_mixed else ids.to_numpy(object) if found == "string" else []
    if not all(map(str.strip, texts)):
        codes[np.isin(codes, [code for code, text in enumerate(texts) if not text.strip()])] = -1
    if not _GAPS.isdisjoint(texts) and any(map(_DIGIT.search, texts)):
        codes[np.isin(codes, np.flatnonzero(ids.isin(_GAPS)))] = -1
    if ids.dtype == object:
        ids = pd.DatetimeIndex(ids) if found == "date" else ids.infer_objects()
    ids.name = label
    check_rounded_keys(ids, texts, table)
    return codes, ids


def _key_type(ids: pd.Index) -> str:
    if isinstance(ids.dtype, pd.DatetimeTZDtype):
        return "dates with a time zone"
    return _KEY_TYPES.get(ids.inferred_type, ids.inferred_type)


def key_names(ids: pd.Index) -> str:
    return ", ".join(map(repr, ids.names))


def show_keys(ids: pd.Index) -> str:
    """The first few, for a message."""
    return ", ".join(map(repr, ids[:3].tolist()))
