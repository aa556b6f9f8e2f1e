"""Choosing the places where the target turns sharply."""

import torch

from sksets._paths.ramps import choose_ramps


def spans(ramps, column, place):
    return bool(((ramps.columns == column) & (ramps.lows < place) & (place < ramps.highs)).any())


def test_planted_thresholds_are_found_among_many_statistics():
    torch.manual_seed(0)
    statistics = torch.randn(2000, 300)
    # The second is too faint to stand out until the first is explained.
    steps = 10.0 * (statistics[:, [7]] > 1.1) + 0.3 * (statistics[:, [250]] < -0.6)
    ramps = choose_ramps(statistics, steps + 0.1 * torch.randn(2000, 1), torch.ones(2000))
    assert spans(ramps, 7, 1.1) and spans(ramps, 250, -0.6)
    assert len(ramps.columns) < 100


def test_sets_of_no_weight_have_no_say():
    torch.manual_seed(0)
    statistics, counts = torch.randn(2000, 300), torch.arange(2000) < 500
    target = torch.where(counts, statistics[:, 1] > 0.4, 5 * (statistics[:, 2] > 0.4))[:, None]
    ramps = choose_ramps(statistics, target.float(), counts.float())
    assert spans(ramps, 1, 0.4) and not spans(ramps, 2, 0.4)
