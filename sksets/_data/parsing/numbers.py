"""Numbers as spreadsheets show them. Their dressing is taken off, and pandas reads the rest."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from sksets._data.parsing.formats import Format, Parsed
from sksets._data.store.field import Field

POINT, COMMA = "a decimal point", "a decimal comma"

# Only a currency may come first: "ward 7" and "A17" are categories.
_CURRENCY = (
    r"[A-Z]{0,3}[$¢-¥\u20a0-\u20bf]|Rs\.?|Rp|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR"
)
# One capital straight after an integer makes a code, such as the seat "12A".
_UNIT_WORD = r"(?:[^\W\d]|[%‰°/$¢-¥\u20a0-\u20bf]){1,12}[23.]?"
_UNIT = rf"(?: |(?![A-Z]$))(?P<after>{_UNIT_WORD}(?: {_UNIT_WORD}){{0,2}})"
# Accountants put a negative amount in brackets, or its sign last.
_DRESSED = re.compile(
    rf"(?P<open>[-+(]?)(?:(?P<before>{_CURRENCY}) *)?(?P<sign>[-+(]?)"
    rf"(?P<digits>[\d.,](?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)(?:{_UNIT})?(?P<close>[-)]?)",
)
_OTHER_DRESS = re.compile(r"\D{0,9}\d+([.,]\d{3})*[.,]\d+\D{0,3}")  # "%65.9"
_NO_CENTS = re.compile(r"(?<=\d)[.,]-+")  # as in the Swiss "94.-", which is not negative
_MAX_UNITS = 3  # more are the words of a category, as in "12 Elm" and "3 Oak"


def _digits(mark: str, separator: str) -> re.Pattern[str]:
    """India groups by two digits above the thousands."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{separator}' ]\d{{2,3}})*[{separator}' ]\d{{3}}"
    return re.compile(rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_STYLES = {
    POINT: (_digits(".", ","), str.maketrans("", "", ",' ")),
    COMMA: (_digits(",", "."), str.maketrans(",", ".", ".' ")),
}


def read_numbers(texts: list[str], counts: np.ndarray, style: str = "") -> list[Parsed]:
    """In the commonest unit, under each decimal mark that remains possible. `style` wins a tie."""
    parts = [_undressed(text) for text in texts]
    units = Counter[str]()
    for (_, digits, unit), count in zip(parts, counts.tolist(), strict=True):
        units[unit] += count if digits else 0
    common = [unit for unit, _ in units.most_common(_MAX_UNITS)]
    # A currency's sign is often left off. Another unit is not: "800" beside "3k".
    currency = next((unit for unit in common if re.fullmatch(_CURRENCY, unit)), None)
    own = [currency, ""] if currency and common[0] in (currency, "") else common[:1]
    is_alike = np.array([bool(digits) and unit in common for _, digits, unit in parts])
    is_alike |= [bool(_OTHER_DRESS.fullmatch(text)) for text in texts]
    kept = [(sign, digits if unit in own or digits == "0" else "") for sign, digits, unit in parts]
    found = [
        Parsed(Format("number", name, own[0]), _values(kept, name, own[0]), is_alike)
        for name in _STYLES
    ]
    point, comma = found
    if point.agrees_with(comma):
        return [point._replace(format=point.format._replace(style=style))]
    if counts @ point.is_read != counts @ comma.is_read:
        return [max(found, key=lambda parsed: counts @ parsed.is_read)]
    style = style or _likelier_style([digits for _, digits in kept])
    return [parsed for parsed in found if style in ("", parsed.format.style)]


def _undressed(text: str) -> tuple[str, str, str]:
    """The sign, the digits with their separators, and the unit. No digits for no number."""
    match = _DRESSED.fullmatch(_NO_CENTS.sub("", text))
    if match is None:
        return "", "", ""
    marks = match["open"] + match["sign"] + match["close"]
    is_number = any(pattern.fullmatch(match["digits"]) for pattern, _ in _STYLES.values())
    if marks not in ("", "+", "-", "()") or not is_number:
        return "", "", ""
    after = match["after"] or ""
    singular = after.removesuffix("s") if len(after) > 3 else after  # "1 day" and "2 days"
    is_word = len(singular) > 1 and (singular.isupper() or singular.istitle())  # "KG", but not "mW"
    singular = singular.lower() if is_word and not re.fullmatch(_CURRENCY, singular) else singular
    return "-" * (marks in ("-", "()")), match["digits"], (match["before"] or "") + singular


def _values(numbers: list[tuple[str, str]], style: str, unit: str) -> Field:
    pattern, bare = _STYLES[style]
    plain = [
        sign + digits.translate(bare) if pattern.fullmatch(digits) else "nan"
        for sign, digits in numbers
    ]
    if unit == "%":  # as a spreadsheet stores it. An exponent rounds once, and a division twice
        plain = [text if text == "nan" else f"{text}e-2" for text in plain]
        plain = [text if text.lower().count("e") < 2 else "nan" for text in plain]
    are_whole = all(text == "nan" or text.lstrip("-").isdigit() for text in plain)
    values = pd.Series(plain, dtype=object).astype(float).to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    return Field("", "number", values[:, None], source="integer" * (are_whole and not unit))


def _likelier_style(numbers: list[str]) -> str:
    """Each separator has three digits after it, so it may mark the thousands or the decimals.

    Beside "950", "1,200" is over a thousand: a format with three decimals would give "950,000". A
    point is decimal, as any CSV reader takes it, but "1.200" beside "950" casts doubt on that.
    """
    has_bare = any(number.isdigit() and number != "0" for number in numbers)
    if any("," in number for number in numbers):
        return POINT if has_bare else ""
    is_padded = any("." in number and number.endswith("0") for number in numbers)
    return "" if has_bare and is_padded else POINT
