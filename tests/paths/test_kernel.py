"""The kernel path's predictions, against its formula written out."""

import pytest
import torch

from sksets._model import SetBatch
from sksets._paths.distances import (
    EUCLIDEAN,
    MANHATTAN,
    SQUARED_EUCLIDEAN,
    Kernel,
    Terms,
    distances,
    plain_distances,
)
from sksets._paths.kernel import KernelPath
from sksets._paths.ramps import Ramps

METRICS = {"manhattan": MANHATTAN, "euclidean": EUCLIDEAN, "squared": SQUARED_EUCLIDEAN}


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
@pytest.mark.parametrize("n_sets", [1, 50])
def test_quick_distances_equal_plain_ones(metric, n_sets):
    torch.manual_seed(0)
    sets, anchors = torch.randn(n_sets, 700).double(), torch.randn(230, 700).double()
    found = distances(metric, sets, anchors)
    torch.testing.assert_close(found, plain_distances(metric, sets, anchors))


@pytest.mark.parametrize("is_exported", [False, True])
def test_skipping_unread_statistics_and_anchors_changes_no_prediction(is_exported):
    torch.manual_seed(0)
    statistics, anchors = torch.randn(2, 9, 4).double()
    offset, linear = torch.randn(2).double(), torch.randn(4, 2).double()
    relevance = torch.tensor([0.5, 0, 2, 0]).double()
    kernels = [
        Kernel(MANHATTAN, torch.ones(4).double(), 3.0, torch.randn(9, 2).double()),
        Kernel(EUCLIDEAN, relevance, 2.0, torch.randn(5, 2).double()),
        Kernel(SQUARED_EUCLIDEAN, relevance, 4.0, torch.randn(7, 2).double()),
    ]
    expected = offset + statistics @ linear
    for metric, own, width, coefficients in kernels:
        gaps = own * (statistics[:, None] - anchors[: len(coefficients)])
        lengths = gaps.norm(p=1 if metric == MANHATTAN else 2, dim=2)
        lengths = lengths.square() if metric == SQUARED_EUCLIDEAN else lengths
        expected += (-lengths / width).exp() @ coefficients
    ramps = []
    for column, low, high in [(3, -0.5, 0.0), (0, 0.25, 0.75)]:
        slopes = torch.randn(1, 2).double()
        ends = torch.tensor([[low], [high]]).double()
        ramps.append((Ramps(torch.tensor([column]), *ends), slopes))
        expected += (statistics[:, [column]].clamp(low, high) - low) @ slopes
    path = KernelPath.of(Terms(offset, linear, kernels, ramps), anchors)
    path.is_exported = is_exported
    torch.testing.assert_close(path(SetBatch([], torch.ones(9), statistics, None)), expected)
