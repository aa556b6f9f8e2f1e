"""A warning about sets far larger or smaller than any that a model trained on."""

from sksets._data.checks.warning import warn_of_data
from sksets._data.store.store import Store

_FAR = 4  # times the largest size seen, or under that share of the smallest


def check_sizes(sets: Store, seen: list[int] | None) -> None:
    """`seen` holds the least and the most elements of a training set, if they are known."""
    if seen is None:
        return
    # One more element on each side keeps an empty set quiet beside sets of a few.
    sizes, (least, most) = sets.sizes + 1, seen
    far = (sets.sizes > _FAR * max(most, 1)) | (sizes * _FAR < least)
    if far.any():
        first = int(far.argmax())
        warn_of_data(
            f"The size of {far.sum():,} of the {len(sets):,} sets is far outside the {least:,} to "
            f"{most:,} elements of the training sets: set {sets.name_set(first)} has "
            f"{sets.sizes[first]:,}. Their predictions may be poor, above all for a count or a "
            "sum. Train on sets of that size too."
        )
