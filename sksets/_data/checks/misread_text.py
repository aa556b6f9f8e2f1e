"""Telling from a text column's distinct values that it holds numbers or dates."""

import re
import unicodedata
from collections import Counter

import numpy as np

from sksets._data.checks.warning import ENOUGH, NEARLY_ALL, SAMPLED_VALUES
from sksets._data.store.words import split_words

_READ_CHARACTERS = 64  # no number or date is longer
_FEW_OTHERS = 3  # values among numbers, such as "n/a" and "see note"
_SHARE_OF_FEW_NUMBERS = 0.95  # of the rows. "1", "2", "studio" and "loft" are a category
_CODE_DIGITS = 5  # the fewest of an article number
_DATE_WORDS, _WORDS_PER_DATE = 26, 5  # months and weekdays of any language, and a few more

_GAPS = {"", "-", "--", "?", ".", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "none"}
_GAPS |= {"missing", "unknown"}
_SPREADSHEET_ERROR = re.compile(r"#[a-z][a-z0/]*[!?]?")
_DIGITS = r"[-+]?(?:\d+(?:[,.' ]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
# Every currency sign is read as "$". Accountants put a negative amount in brackets.
_NUMBER = re.compile(rf"[-+(]?(?:[a-z]{{0,2}}\$ ?)?{_DIGITS} ?[%$]?[-)]?")
_QUANTITY = re.compile(rf"{_DIGITS} \D+|\D* ?\d+[.,]\d+ ?[^\d\s]+|\D+ \d+[.,]\d+\D*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.]\d{4}|[0-3]?\d/[0-3]?\d/\d\d"
    rf"|[0-3]?\d[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} [0-3]?\d,? \d{{4}})([t, ].*)?"
)
_YEAR, _CLOCK = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)"), re.compile(r"\d\d?:\d\d\S*( ?[-+]\d{4})?")
_KEEP = "or name it in categorical_features if its values are categories."


def misread_text(levels: np.ndarray, counts: np.ndarray, is_text: bool) -> str | None:
    """The rest of a sentence about the column, given its levels that occur and how often.

    A sample of the levels, without placeholders, is tried as dates, as numbers, and as numbers
    with a unit. The first reading that fits nearly all of them is the one that is told.
    """
    sample = slice(None, None, -(-len(levels) // SAMPLED_VALUES) or 1)
    found = {
        _cleaned(level): (level, n) for level, n in zip(levels[sample], counts[sample], strict=True)
    }
    texts = [text for text in found if text not in _GAPS and not _SPREADSHEET_ERROR.fullmatch(text)]
    reading = "words" if is_text else "unrelated categories"
    if not texts:
        return None

    dates = [text for text in texts if _DATE.fullmatch(text)]
    if len(dates) < NEARLY_ALL * len(texts):
        dates = _dates_in_any_spelling(texts)
    if dates:
        return (
            f"holds dates as text, such as {found[dates[0]][0]!r}, which would be read as "
            f"{reading}. Parse it, for example with pandas.to_datetime, {_KEEP}"
        )

    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    n_rows = [sum(found[text][1] for text in some) for some in (numbers, texts)]
    if _are_mostly(len(numbers), len(texts), n_rows[0] / n_rows[1]):
        others = (level for level in levels if not _NUMBER.fullmatch(_cleaned(level)))
        offenders = sorted(others, key=lambda level: _cleaned(level) in _GAPS)[:_FEW_OTHERS]
        spelled = [found[text][0] for text in numbers]
        if _are_codes(spelled, offenders, texts):
            return None
        examples = [level for level in spelled if not level.isdigit()] or spelled
        among = f", and among them {', '.join(map(repr, offenders))}" if offenders else ""
        return (
            f"holds numbers as text, such as {', '.join(map(repr, examples[:2]))}{among}, so it "
            f"would be read as {reading}. Convert it, for example with pandas.to_numeric, {_KEEP}"
        )

    if len(texts) > ENOUGH and _differ_only_in_a_number(texts, is_text):
        return (
            f"holds numbers inside text, such as {found[texts[0]][0]!r}, which would be read as "
            f"{reading}. Take the number out, for example with .str.extract, {_KEEP}"
        )
    return None


def _cleaned(level: str) -> str:
    text = level[: 2 * _READ_CHARACTERS].strip().lower()[:_READ_CHARACTERS]
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    return "".join("$" if unicodedata.category(letter) == "Sc" else letter for letter in text)


def _are_mostly(n_numbers: int, n_values: int, share_of_rows: float) -> bool:
    """A few other values do not make a column of numbers a category, however often any repeat."""
    are_few = n_values - n_numbers <= min(n_numbers - 1, max(_FEW_OTHERS, 0.05 * n_values))
    is_much = share_of_rows >= 0.5 or n_numbers > ENOUGH / 2
    enough = NEARLY_ALL if n_numbers > n_values / 2 else _SHARE_OF_FEW_NUMBERS
    return n_numbers >= 2 and (share_of_rows >= enough or (are_few and is_much))


def _are_codes(numbers: list[str], others: list[str], texts: list[str]) -> bool:
    """Whether integers name things: postcodes, cards, or articles such as "85099" and "85099B"."""
    length = len(numbers[0])
    is_padded = any(len(number) > 1 and number.startswith("0") for number in numbers)
    are_cards = len(numbers) <= ENOUGH and all(len(own) == 1 and own.isupper() for own in others)
    are_long = length >= _CODE_DIGITS and all(len(number) == length for number in numbers)
    n_lettered = sum(text[:length].isdigit() and text[length:].isalpha() for text in texts)
    are_articles = are_long and n_lettered > _FEW_OTHERS
    return all(map(str.isdigit, numbers)) and (is_padded or are_cards or are_articles)


def _dates_in_any_spelling(texts: list[str]) -> list[str]:
    """Many values with a year or a time of day, and besides only short numbers and few words."""
    dates, words = [], set[str]()
    for text in texts if len(texts) >= ENOUGH else ():
        rest, n_marks = _CLOCK.subn(" ", text)
        rest, n_years = _YEAR.subn(" ", rest)
        parts = split_words(rest)
        own = [part for part in parts if not part.isdecimal()]
        is_short = all(len(part) <= 2 for part in parts if part.isdecimal())
        if (
            (n_marks or (n_years == 1 and len(parts) > 1))
            and is_short
            and len(own) <= _WORDS_PER_DATE
        ):
            dates.append(text)
            words.update(own)
    return dates if len(dates) >= NEARLY_ALL * len(texts) and len(words) <= _DATE_WORDS else []


def _differ_only_in_a_number(texts: list[str], is_text: bool) -> bool:
    """Such as amounts with a unit. A category may also be a word and a number, as "ward 7" is."""
    frames = Counter(
        re.sub(_DIGITS, "0", text) for text in texts if is_text or _QUANTITY.fullmatch(text)
    )
    return sum(count for _, count in frames.most_common(_FEW_OTHERS)) >= NEARLY_ALL * len(texts)
