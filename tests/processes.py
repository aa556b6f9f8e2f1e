"""Starting another Python that can import the tests."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]


def environment(**more):
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | more
