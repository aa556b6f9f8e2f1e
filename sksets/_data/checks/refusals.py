"""Refusing input that would give a wrong result, unless the user has said that it is meant.

A check lies many calls below the public function that took `allow`. So that function opens
`allowing`, and the check calls `refuse`, with nothing passed between them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from sksets._data.checks.warning import warn_of_data

Allow = str | Sequence[str]
_Method = TypeVar("_Method", bound=Callable[..., Any])

# The manual's page on errors says what each one finds.
CHECKS = (
    # Keys, times and labels.
    "similar_keys",
    "rounded_keys",
    "unmatched_keys",
    "missing_keys",
    "repeated_keys",
    "time_unit",
    "calendar_codes",
    "coarse_times",
    "late_dates",
    "unused_cutoff",
    "holes",
    "text_events",
    # Columns and rows.
    "unclear_text",
    "long_text",
    "row_numbers",
    "totals",
    "padding",
    "vectors",
    "long_table",
    # Targets and weights.
    "target_leak",
    "order",
    "similar_classes",
    "wild_targets",
    "wild_weights",
    "validation_target",
    "event_column",
    # Splits and training.
    "overlapping_labels",
    "seen_periods",
    "cut_sets",
    "few_groups",
    "warm_start",
    # Predicting.
    "lost_features",
    "changed_values",
    "changed_levels",
    "changed_rows",
    "stale_table",
    "far_sizes",
    "follow_up",
    "coverage",
    "trend",
)

_allowed: ContextVar[frozenset[str]] = ContextVar("allowed", default=frozenset())


class DataError(ValueError):
    """The input would give a wrong result, unless it is meant as it is.

    The message gives the cause and the fix. If the input is meant, pass the error's `check` as
    ``allow`` to the function or the estimator that raised it.

    Attributes
    ----------
    check : str
        The name of the check, such as ``"late_dates"``.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksets import DataError, group_sets
    >>> orders = pd.DataFrame({"customer": ["ab1", "AB1"], "amount": [5.0, 8.0]})
    >>> try:
    ...     group_sets(orders, "customer")
    ... except DataError as error:
    ...     print(error.check)
    similar_keys
    >>> len(group_sets(orders, "customer", allow="similar_keys"))
    2
    """

    def __init__(self, message: str, check: str):
        super().__init__(message, check)  # both, so that it comes back from a parallel worker
        self.check = check

    def __str__(self) -> str:
        return f"{self.args[0]} To accept it as it is, pass allow={self.check!r}."


def refuse(check: str, message: str) -> None:
    """Raise a DataError, unless the check is allowed. `message` gives the cause and the fix."""
    if not is_allowed(check):
        raise DataError(message, check)


def refuse_or_warn(check: str, message: str, is_fault: bool) -> None:
    """What may be meant, such as one odd request, only warns. An allowed check does neither."""
    if is_fault:
        refuse(check, message)
    elif not is_allowed(check):
        warn_of_data(message)


def is_allowed(check: str) -> bool:
    return check in _allowed.get()


@contextmanager
def allowing(allow: Allow) -> Iterator[None]:
    """Within it, just these checks are allowed, whatever an outer call was given."""
    names = list(allow) if isinstance(allow, list | tuple | set | frozenset) else [allow]
    if unknown := [name for name in names if not isinstance(name, str) or name not in CHECKS]:
        raise ValueError(
            f"allow names {unknown[0]!r}, which is no check. Pass the name that a DataError's "
            f"message ends with, or a list of names. The checks are {sorted(CHECKS)}."
        )
    token = _allowed.set(frozenset(names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        _allowed.reset(token)


def with_allow(method: _Method) -> _Method:
    """Run a method under its object's `allow`."""

    @wraps(method)
    def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with allowing(self.allow):
            return method(self, *arguments, **keywords)

    return cast(_Method, run)
