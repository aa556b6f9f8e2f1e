"""The warning that every guard gives."""


class DataWarning(UserWarning):
    """The input is accepted, but was probably not meant as it is.

    Examples
    --------
    >>> import warnings
    >>> from sksets import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DataWarning)  # stop at the first one
    """
