"""The warning that every guard gives, and the thresholds that the guards share."""

import inspect
import warnings

ENOUGH = 20  # values, rows or sets. Fewer may show a pattern by chance
NEARLY_ALL = 0.9  # of some values, since a real table has strays
SAMPLED_ROWS = 100_000  # of a table, that a guard of fit reads
SAMPLED_VALUES = 1000  # of a column, where each one takes Python's time


class DataWarning(UserWarning):
    """The input is accepted, but was probably not meant as it is.

    Examples
    --------
    >>> import warnings
    >>> from sksets import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DataWarning)  # stop at the first one
    """


def warn_of_data(message: str) -> None:
    """Warn at the line that called sksets, however deep the guard lies."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("sksets.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
