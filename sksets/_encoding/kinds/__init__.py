"""One encoder per kind of column."""

from sksets._encoding.kinds.ages import AgeEncoder
from sksets._encoding.kinds.base import KindEncoder
from sksets._encoding.kinds.categories import CategoryEncoder
from sksets._encoding.kinds.datetimes import DatetimeEncoder
from sksets._encoding.kinds.numbers import NumberEncoder
from sksets._encoding.kinds.repeats import RepeatEncoder
from sksets._encoding.kinds.text import TextEncoder

# Stored models refer to these names. New fits lay their columns out in this order.
KINDS: dict[str, type[KindEncoder]] = {
    "number": NumberEncoder,
    "datetime": DatetimeEncoder,
    "age": AgeEncoder,
    "category": CategoryEncoder,
    "text": TextEncoder,
    "repeats": RepeatEncoder,
}
