"""Dates as numbers: when, at what point of the day, week and year, and how far from the others."""

import numpy as np

from sksets._data import Cells

_DAY = 86_400.0
_PERIODS = np.array([_DAY, 7 * _DAY, 365.2425 * _DAY])
_MAX_DATE_PAIRS = 16


def set_numbers(cells: Cells) -> np.ndarray:
    """The numbers of the set-level features, dates included."""
    if not cells.times.shape[1]:
        return cells.numbers
    return np.concatenate([cells.numbers, cells.times, *_cycles(cells.clock)], axis=1)


def element_numbers(cells: Cells, set_cells: Cells, sizes: np.ndarray) -> np.ndarray:
    """The numbers of the elements: their own, one per date column, then more about the dates."""
    times = cells.times
    if not times.shape[1]:
        return cells.numbers
    filled = sizes[sizes > 0]
    starts = filled.cumsum() - filled
    latest, earliest = (
        extreme.reduceat(times, starts).repeat(filled, axis=0) for extreme in (np.fmax, np.fmin)
    )
    parts = [cells.numbers, times - latest, times - earliest, times, *_cycles(cells.clock)]
    if times.shape[1] * set_cells.times.shape[1] <= _MAX_DATE_PAIRS:
        parts += [times - column.repeat(sizes)[:, None] for column in set_cells.times.T]
    return np.concatenate(parts, axis=1)


def _cycles(clock: np.ndarray) -> list[np.ndarray]:
    angles = [clock % period * (2 * np.pi / period) for period in _PERIODS]
    # Rounding keeps sin(pi) at zero, where standardising would magnify its error.
    return [wave(angle).round(12) for angle in angles for wave in (np.sin, np.cos)]
