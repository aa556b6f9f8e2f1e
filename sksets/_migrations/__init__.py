"""All that is known of older formats. Each function turns a stored state into today's.

They work on plain dicts and numpy arrays, change none of their arguments, and leave today's state
as it is. The names and numbers here are history: never replace them by those of today's code.
"""

from sksets._migrations.schemas import upgrade_schema
from sksets._migrations.sets import upgrade_manifest, upgrade_reference, upgrade_set_array
from sksets._migrations.transformers import upgrade_transformer

__all__ = [
    "upgrade_manifest",
    "upgrade_reference",
    "upgrade_schema",
    "upgrade_set_array",
    "upgrade_transformer",
]
