"""Dates and durations as text, and dates as numbers such as 20240615. pandas reads them all."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import compress, product

import numpy as np
import pandas as pd

from sksets._data.parsing.formats import Format, Parsed
from sksets._data.store.field import Field, object_array
from sksets._data.store.times import DATETIME, as_moments, zone_name

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "the day first", "the month first", "the year first"

# pandas would also take "2345-7" for a month, so only these shapes are handed to it.
_ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8}(?=T))([T ].*)?|(19|20)\d\d-\d\d")
_PART = r"(\d{1,4}|[A-Za-z]{3,9})(?:st|nd|rd|th)?"
_GAP = r"(?:[-/., ]+|(?<=\d)(?=[A-Z])|(?<=[A-Za-z])(?=\d))"  # none is needed in "12Dec2022"
_WRITTEN = re.compile(
    rf"(?:[A-Za-z]{{3,9}}, |\w+day )?{_PART}{_GAP}{_PART}(?:{_GAP}{_PART})??(?:,? (\d\d?:.*))?"
)
_VERSION = re.compile(r"(?!\d\d[-.]\d\d[-.]\d\d$)\d\d?[-.]\d\d?[-.]\d\d?")  # such as "1.2.10"
# These are dates, even in a language or with a zone that pandas does not read.
_LIKE_A_DATE = re.compile(
    r"(19|20)\d\d\D\d\d?\D\d\d?(\D|$)|\d\d?/\d\d?/\d\d(\D|$)"
    r"|(\w+,? )?\d\d?\W{0,2}(\d\d?\W|(de )?[^\W\d]{3,}\W{0,2}(de )?)(19|20)\d\d(\D|$)"
)
_WORD, _MAX_WORDS = re.compile(r"[^\W\d]{3,}"), 2  # with more, it is a note that starts with a date
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$")
_DURATION = re.compile(r"-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)?|-?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")

# The formats of dates whose separators have been replaced by spaces.
_ORDERS = {
    DAY_FIRST: ["%d %m %Y", "%d %m %y"],
    MONTH_FIRST: ["%m %d %Y", "%m %d %y"],
    YEAR_FIRST: ["%y %m %d"],
}
_NAMED = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y", "%b %Y", "%B %Y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M%p", " %I:%M:%S %p"]
_MAX_TRIES = 8  # texts that are asked for their format. One column has very few formats
_END_OF_SHORT_YEARS = np.datetime64("2040")  # '55 may be of either century

# By their number of digits: the least and the most of each pair of digits after the year.
_CODE_PARTS = [(1, 12), (1, 31), (0, 23), (0, 59), (0, 59)]
_CODE_YEARS = (1900, 2099)
_MAX_CHANCE = 1e-4  # that other numbers pass for codes
_ENOUGH_CODES = 20  # to tell that one at either end stands for "none", as 0 and 99991231 do


def read_dates(texts: list[str], counts: np.ndarray, style: str = "") -> list[Parsed]:
    """In each order of day, month and year that remains possible. `style` wins a tie."""
    offsets = [match[1] if (match := _OFFSET.search(text)) else "" for text in texts]
    has_offset = np.array(offsets) != ""
    # A time with no zone cannot be placed among those that have one, so the fewer are unread.
    is_zoned = 2 * (counts @ has_offset) > counts.sum()
    iso = [text.removesuffix(" UTC") if _ISO.fullmatch(text) else None for text in texts]
    moments = _moments(object_array(iso), "ISO8601")
    written = np.full(len(texts), None)
    written[np.isnat(moments)] = [_spaced(text) for text in compress(texts, np.isnat(moments))]
    moments = _filled(moments, written, ["%Y %m %d", *_NAMED])
    by_order = {order: _filled(moments, written, own) for order, own in _ORDERS.items()}
    is_alike = np.array([bool(_LIKE_A_DATE.match(text)) for text in texts])
    is_alike &= [len(_WORD.findall(text)) <= _MAX_WORDS for text in texts]
    is_alike |= ~np.isnat(list(by_order.values())).all(0)
    zone = _zone(set(offsets) - {""}) if is_zoned else None

    found = []
    for order, values in by_order.items():
        values[has_offset != is_zoned] = np.datetime64("NaT", "us")
        field = Field("", "datetime", values[:, None], zone=zone)
        found.append(Parsed(Format("datetime", order), field, is_alike))
    most = max(counts @ parsed.is_read for parsed in found)
    found = [parsed for parsed in found if counts @ parsed.is_read == most]
    if all(parsed.agrees_with(found[0]) for parsed in found[1:]):
        told = style if found[1:] else found[0].format.style
        return [found[0]._replace(format=Format("datetime", told))]
    # Most dates such as 15/03/24 could also start with their year, but would then span decades.
    if found[-1].format.style == YEAR_FIRST != style and _span(found[-1]) >= _span(found[0]):
        found.pop()
    return [parsed for parsed in found if parsed.format.style == style] or found


def _spaced(text: str) -> str | None:
    match = None if _VERSION.fullmatch(text) else _WRITTEN.fullmatch(text)
    return match and re.sub(" (GMT|UTC)$", "Z", " ".join(filter(None, match.groups())))


def _filled(moments: np.ndarray, written: np.ndarray, dates: list[str]) -> np.ndarray:
    """A copy in which more texts are read: all those in the format of one, and then again."""
    moments, is_open = moments.copy(), np.isnat(moments) & pd.notna(written)
    for _ in range(_MAX_TRIES):
        rows = np.flatnonzero(is_open)
        if not len(rows):
            break
        row = rows[len(rows) // 2]  # strays gather at the ends
        if format := _format_of(written[row], dates):
            values = _moments(written[rows], format)
            if "%y" in format:
                values[values >= _END_OF_SHORT_YEARS] = None
            moments[rows] = values
        is_open &= np.isnat(moments)
        is_open[row] = False
    return moments


def _format_of(text: str, dates: list[str]) -> str | None:
    has_clock = ":" in text
    clocks = _CLOCKS[1:] if has_clock else _CLOCKS[:1]
    zones = ["%z", " %z"] if _OFFSET.search(text) else [""]
    for parts in product(dates, clocks, zones):
        with suppress(ValueError):
            datetime.strptime(text, "".join(parts))
            return "".join(parts)
    return None


def _moments(texts: np.ndarray, format: str) -> np.ndarray:
    return as_moments(pd.to_datetime(texts, format=format, errors="coerce", utc=True)).copy()


def _zone(offsets: set[str]) -> str:
    """Text gives only offsets. If they change with the season, the zone itself is not known."""
    offset = min(offsets)
    if len(offsets) > 1 or offset[0] not in "+-":
        return "UTC"
    moment = pd.to_datetime(f"2000-01-01T00:00{offset}", errors="coerce")
    return "UTC" if pd.isna(moment) else zone_name(moment.tz, "")


def _span(parsed: Parsed) -> np.timedelta64:
    return np.ptp(parsed.field.present(slice(None)))


def read_durations(texts: list[str], counts: np.ndarray, style: str = "") -> list[Parsed]:
    """As pandas and databases write them, and times of day."""
    spans = [
        text + ":00" * (text.count(":") == 1) if _DURATION.fullmatch(text) else None
        for text in texts
    ]
    seconds = pd.to_timedelta(object_array(spans), errors="coerce").total_seconds().to_numpy()
    return [Parsed(Format("duration"), Field("", "duration", seconds[:, None]), ~np.isnan(seconds))]


def code_format(values: np.ndarray) -> str | None:
    """Such as "%Y%m%d", if these numbers are dates such as 20231215. None may be missing."""
    distinct = np.unique(values)
    if len(distinct) >= _ENOUGH_CODES:
        distinct = distinct[(distinct > distinct[1] / 2) & (distinct / 2 < distinct[-2])]
    n_digits = len(str(int(distinct[0]))) if len(distinct) and distinct[0] > 0 else 0
    if n_digits not in (6, 8, 10, 12, 14) or (distinct % 1).any():
        return None
    # Take two digits at a time from the right. Each pair must be a possible second, minute, hour,
    # day or month, and what is left a year. The fewer values fit a pair, the less likely is chance.
    rest, chance = distinct.astype(np.int64), 1.0
    for least, most in reversed(_CODE_PARTS[: n_digits // 2 - 2]):
        rest, part = np.divmod(rest, 100)
        if part.min() < least or part.max() > most:
            return None
        chance *= (most - least + 1) / 100
    if rest[0] < _CODE_YEARS[0] or rest[-1] > _CODE_YEARS[1] or chance ** len(rest) > _MAX_CHANCE:
        return None
    return "%Y%m%d%H%M%S"[: n_digits - 2]


def read_codes(field: Field, format: str) -> Field:
    """Numbers as dates. One that is no date of this format, such as 0 or 99991231, is missing."""
    codes, distinct = pd.factorize(field.read())
    years = distinct // 10 ** (len(format) - 2)
    fits = (years >= _CODE_YEARS[0]) & (years <= _CODE_YEARS[1]) & (distinct % 1 == 0)
    texts = np.where(fits, distinct, 0).astype(np.int64).astype(str).astype(object)
    moments = np.append(_moments(texts, format), np.array(None, DATETIME))
    return Field(field.name, "datetime", moments[codes, None])
