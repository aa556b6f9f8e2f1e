"""Settings for the tests and for the examples in docstrings."""

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures() -> object:
    yield
    pyplot.close("all")
