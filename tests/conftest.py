import matplotlib
import pytest
import torch
from matplotlib import pyplot

matplotlib.use("agg")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
