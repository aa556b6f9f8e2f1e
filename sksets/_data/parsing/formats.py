"""How a column was written, and what its texts come to when read in that way."""

from typing import NamedTuple

import numpy as np

from sksets._data.store.field import Field


class Format(NamedTuple):
    kind: str  # a column's kind, "boolean" or PERSONAL
    style: str = ""  # the decimal mark, or the order of day and month. Empty if no value told it
    unit: str = ""


UNREAD = Format("unread")  # of a row number
PERSONAL = "personal"  # the kind of a category whose levels are read as hashes


class Parsed(NamedTuple):
    """One reading of some distinct texts."""

    format: Format
    field: Field  # with a row for each text, which is missing where the format does not fit
    is_alike: np.ndarray  # which texts are of its kind, if perhaps in another style or unit

    @property
    def is_read(self) -> np.ndarray:
        return ~self.field.is_missing()

    def agrees_with(self, other: "Parsed") -> bool:
        return np.array_equal(self.field.read(), other.field.read(), equal_nan=True)
