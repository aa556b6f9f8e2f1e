"""The two classes that format 1 pickles of ElementWise and SetStatistics name. Never move them."""


class Column:
    """Receives the pickled attributes of a column, for `sksets._migrations` to read."""


class Schema:
    """Likewise, of a schema."""
