"""Limits on input, checked before the work that they bound."""

MAX_COLUMNS = 50_000
MAX_CATEGORIES = 2_000_000
MAX_DENSIFIED_CELLS = 2**31


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"The input has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Check that "
            "elements are rows, or reduce the columns first."
        )


def check_category_count(count: int, name: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Drop the column if it is an identifier, or merge its rare values."
        )


def too_deep(where: str) -> ValueError:
    return ValueError(
        f"{where} is nested too deeply. The limit is three levels: sets, elements and columns. "
        "Flatten each element to one row of numbers, strings, dates or vectors of numbers."
    )
