"""Options and markers. `make gpu-check` loads this on a machine with no extras, so import none."""

import os
import sys

import pytest
import torch

from sksets._training import Trainer, Verdict
from tests.alone import only_paths

os.environ["MPLBACKEND"] = "agg"
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def pytest_addoption(parser):
    parser.addoption("--device", help="for tests/hardware. By default cuda, if there is one")
    parser.addoption(
        "--untrained",
        action="store_true",
        help="disable training, and require every test marked networks_learn to fail",
    )


def device_of(config):
    return config.getoption("device") or ("cuda" if torch.cuda.is_available() else "cpu")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("cuda") and device_of(config) == "cpu":
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
        if item.get_closest_marker("networks_learn") and config.getoption("untrained"):
            item.add_marker(pytest.mark.xfail(raises=AssertionError, strict=True))


@pytest.fixture
def device(pytestconfig):
    return device_of(pytestconfig)


@pytest.fixture(autouse=True)
def _networks_alone(request, monkeypatch):
    """Another path could pass a test of the networks for them."""
    if request.node.get_closest_marker("networks_learn"):
        only_paths(monkeypatch)
        if request.config.getoption("untrained"):
            monkeypatch.setattr(Trainer, "try_networks", lambda *_: Verdict.TRAIN)  # with no trial
            monkeypatch.setattr(Trainer, "train", lambda *_: None)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
