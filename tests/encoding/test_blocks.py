"""Totals over overlapping runs, against a loop over the runs."""

import numpy as np
import pytest

from sksets._encoding.statistics.blocks import Blocks

N_ROWS = 90


@pytest.fixture(params=["growing", "windows", "any", "apart", "one", "empty"])
def runs(request):
    rng = np.random.default_rng(0)
    stops = rng.integers(N_ROWS + 1, size=40)
    return {
        "growing": (stops // 30 * 30, stops),
        "windows": ((stops - 12).clip(0), stops),
        "any": (rng.integers(stops + 1), stops),
        "apart": (np.array([70, 3, 20, 20]), np.array([85, 9, 20, 21])),
        "one": (np.array([0]), np.array([N_ROWS])),
        "empty": (np.array([0, 5, N_ROWS]),) * 2,
    }[request.param]


def each(runs):
    return [np.arange(start, stop) for start, stop in zip(*runs, strict=True)]


def with_gaps(rng, *shape):
    return np.where(rng.random(shape) < 0.3, np.nan, rng.normal(size=shape))


@pytest.mark.parametrize("fades", [False, True])
def test_totals_equal_a_loop_with_and_without_slots(runs, fades):
    rng, blocks = np.random.default_rng(1), Blocks(*runs, N_ROWS)
    values, levels = rng.normal(size=(N_ROWS, 2)), rng.integers(3, size=N_ROWS)
    times = np.sort(rng.integers(40, size=N_ROWS))

    def fading(rows, later):
        return np.exp((times[rows] - times[later]) / 7 * fades)

    def loop(values):
        return [fading(rows, rows[-1:]) @ values[rows] for rows in each(runs)]

    weights = blocks.weights(fading(*blocks.steps) if fades else None)
    np.testing.assert_allclose(blocks.total(values, weights, None), loop(values))
    by_level = blocks.total(values[:, :1], weights, blocks.slots(levels, 3))
    np.testing.assert_allclose(by_level, loop(values[:, :1] * np.eye(3)[levels]))


@pytest.mark.parametrize("function", [np.fmin, np.fmax])
def test_extremes_equal_a_loop_with_and_without_slots(runs, function):
    rng, blocks = np.random.default_rng(1), Blocks(*runs, N_ROWS)
    values, levels = with_gaps(rng, N_ROWS, 2), rng.integers(3, size=N_ROWS)

    def loop(values):
        return [function.reduce(values[rows], initial=np.nan) for rows in each(runs)]

    np.testing.assert_array_equal(blocks.extreme(function, values, None), loop(values))
    by_level = blocks.extreme(function, values[:, :1], blocks.slots(levels, 3))
    spread_out = np.where(np.eye(3)[levels], values[:, :1], np.nan)
    np.testing.assert_array_equal(by_level, loop(spread_out))


@pytest.mark.parametrize("centre", [0, 1e9])
def test_means_and_spreads_equal_a_loop_however_large_the_mean(runs, centre):
    values = centre + with_gaps(np.random.default_rng(1), N_ROWS)
    known = [values[rows][~np.isnan(values[rows])] for rows in each(runs)]
    expected = [(own.mean(), own.std()) if len(own) else (np.nan, np.nan) for own in known]
    with np.errstate(invalid="ignore"):
        found = Blocks(*runs, N_ROWS).mean_and_spread(values)
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-12, atol=1e-6)


def test_a_huge_early_value_costs_later_windows_no_precision():
    n, width = 20_000, 50
    values = np.random.default_rng(0).random(n)
    values[0] = 1e18
    blocks = Blocks(np.arange(n - width + 1), np.arange(width, n + 1), n)
    windows = np.lib.stride_tricks.sliding_window_view(values, width)
    totals = blocks.total(values[:, None], blocks.weights(None), None)
    np.testing.assert_allclose(totals[:, 0], windows.sum(1), rtol=1e-12)
    np.testing.assert_allclose(blocks.mean_and_spread(values)[1], windows.std(1), rtol=1e-12)
