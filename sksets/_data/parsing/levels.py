"""One level for all the ways in which a category is typed, and one spelling to show it in."""

import re
from collections import defaultdict
from functools import cache
from itertools import chain, filterfalse

import numpy as np
import pandas as pd

from sksets._data.parsing.formats import PERSONAL, Format
from sksets._data.parsing.personal import personal_names
from sksets._data.store.categories import recode, tidy_ids
from sksets._data.store.field import Field, object_array
from sksets._data.store.store import Store
from sksets._data.store.table import Table, bare_name

_LONGEST = 200  # characters of a level that is folded. A longer one is a text, and never recurs
# Case is folded only in words. It tells the atoms "c" and "C" apart, and so it does "Co" and "CO",
# codes such as "aB3x", and the pairs of a genotype such as "AaBb".
_WORD = re.compile(r"(?<![^\W_])(?!(?:(.)\1)+(?![^\W_]))[^\W\d_]{3,}(?![^\W_])", re.I)
_LETTER = re.compile("[a-zA-Z]")
_PADDED = "padded"  # the style of ids whose leading zeros mean nothing
_HASH = re.compile("#[0-9a-f]{16}")


def fold_for_fit(
    store: Store, keys: dict[str, np.ndarray]
) -> tuple[Store, dict[str, Format], dict[str, dict[str, str]]]:
    """The store with its categories folded, their formats, and each level's usual spelling.

    `keys` are the `table_keys`. A spelling that only one key has is not kept.
    """
    once = cache(store.each_row_once)
    categories = [(once(t), f) for t, f in store.columns if f.kind == "category"]
    counts = {field.name: rows.level_counts(field) for rows, field in categories}
    # Namesakes are matched with each other, so they must agree on what a leading zero means.
    namesakes = defaultdict(list)
    for rows, field in categories:
        namesakes[bare_name(rows, field)].append(field.levels[counts[field.name] > 0].tolist())
    styles = {name: _style(list(chain(*levels))) for name, levels in namesakes.items()}
    personal = personal_names(store, keys)

    formats, folded, spellings = {}, {}, list[tuple[int, str, str, str]]()
    for rows, field in categories:
        name = bare_name(rows, field)
        formats[field.name] = Format(PERSONAL if name in personal else "category", styles[name])
        folded[field.name] = fold(field, rows, formats[field.name])
        if folded[field.name] is not field and name not in personal:
            shared = np.flatnonzero(rows.shared_levels(field, keys[rows.name]))
            given = field.levels[shared].tolist()
            own = zip(counts[field.name][shared], given, _folded(given, styles[name]), strict=True)
            spellings += [(count, text.strip(), level, name) for count, text, level in own]
    commonest = {(name, level): text for _, text, level, name in sorted(spellings)}
    shown = dict[str, dict[str, str]]()
    for (name, level), text in commonest.items():
        if level and level != text:
            shown.setdefault(name, {})[level] = text
    columns = [(table, folded.get(field.name, field)) for table, field in store.columns]
    return store.with_columns(columns), formats, shown


def fold(field: Field, rows: Table, fitted: Format) -> Field:
    """A category with the folded levels of these rows. A blank level is missing."""
    is_short_view = rows.sizes.sum() < len(field.levels)  # such as one set of many
    used = np.flatnonzero(rows.level_counts(field)) if is_short_view else slice(None)
    given = field.levels[used].tolist()
    folded = _folded(given, fitted.style)
    if fitted.kind == PERSONAL:
        folded = _hashed(folded)
    if folded == given and "" not in given:
        return field
    mapping = np.full(len(field.levels), -1)
    mapping[used], levels = pd.factorize(object_array([level or None for level in folded]))
    if np.array_equal(mapping, np.arange(len(mapping))):
        return field._replace(levels=levels)
    # The rows stay where they are, since they may be a folder's, and are looked up when read.
    if field.key_codes is None:
        codes = np.arange(-1, len(mapping), dtype=np.int32)
        field = field._replace(keys=codes, key_codes=np.append(codes, -1))
    assert field.key_codes is not None
    return field._replace(levels=levels, key_codes=recode(field.key_codes, mapping))


def _folded(levels: list[str], style: str) -> list[str]:
    folded = list(levels)
    short = [j for j, level in enumerate(levels) if len(level) <= _LONGEST]
    for j, level in zip(short, tidy_ids([levels[j] for j in short]), strict=True):
        if style == _PADDED and level.isdigit():
            level = level.lstrip("0") or "0"
        elif level != (lower := level.casefold()) and _WORD.search(level):
            level = lower
        folded[j] = level
    return folded


def _hashed(levels: list[str]) -> list[str]:
    """A blank stays, and so does a hash, since sets may be read twice."""
    hashes = pd.util.hash_array(object_array(levels), categorize=False)
    return [
        f"#{own:016x}" if level and not _HASH.fullmatch(level) else level
        for level, own in zip(levels, hashes.tolist(), strict=True)
    ]


def _style(levels: list[str]) -> str:
    """A CSV reader drops the zeros of "00017". They count only if fit saw "17" beside it."""
    unlettered = list(filterfalse(_LETTER.search, levels))
    numbers = {level for level in _folded(unlettered, "") if level.isdigit()}
    return _PADDED if len({level.lstrip("0") for level in numbers}) == len(numbers) else ""
