"""Minimax polynomial and rational fits: Remez's exchange on a fixed grid, in mpmath."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from mpmath import mp, mpf

Function = Callable[[mpf], mpf]

GRID_POINTS = 240
EXCHANGES = 8


@dataclass(frozen=True)
class Fit:
    """Coefficients run from the constant term up. The denominator is monic."""

    numerator: list[mpf]
    denominator: list[mpf]
    error: mpf


def interval(low: mpf, high: mpf) -> list[mpf]:
    """Chebyshev points, which crowd towards the ends as the extrema of the error do."""
    angles = (mp.pi * (i + mpf(0.5)) / GRID_POINTS for i in range(GRID_POINTS))
    return [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]


def half_line(low: mpf, spread: float) -> list[mpf]:
    """Points from `low` to infinity, half of them within `spread` of `low`."""
    return [low + spread * t / (1 - t) for t in interval(mpf(0), mpf(1))]


def _evaluate(coefficients: Sequence[mpf], x: mpf) -> mpf:
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _alternating_extrema(errors: Sequence[mpf], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    if len(peaks) < count:
        raise ArithmeticError("the error of the fit does not alternate")
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(
    function: Function,
    grid: Sequence[mpf],
    degrees: tuple[int, int],
    weight: Callable[[mpf, mpf], mpf] = lambda x, value: mpf(1),
) -> Fit:
    """The P / Q of these degrees that minimises max |weight(x, f) (P / Q - f)| over the grid."""
    top, bottom = degrees
    values = [function(x) for x in grid]
    weights = [weight(x, value) for x, value in zip(grid, values, strict=True)]
    count = top + bottom + 2
    reference = [len(grid) * (2 * i + 1) // (2 * count) for i in range(count)]
    denominator = [mpf(1)]
    for _ in range(EXCHANGES):
        # P - f Q = +-level Q / weight is linear once the Q on the right is the previous one.
        rows = [
            [grid[i] ** k for k in range(top + 1)]
            + [-values[i] * grid[i] ** k for k in range(bottom)]
            + [(-1) ** row * _evaluate(denominator, grid[i]) / weights[i]]
            for row, i in enumerate(reference)
        ]
        right = [values[i] * grid[i] ** bottom for i in reference]
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(right)))
        numerator, denominator = solution[: top + 1], [*solution[top + 1 : -1], mpf(1)]
        errors = [
            scale * (_evaluate(numerator, x) / _evaluate(denominator, x) - value)
            for x, value, scale in zip(grid, values, weights, strict=True)
        ]
        reference = _alternating_extrema(errors, count)
    return Fit(numerator, denominator, max(map(abs, errors)))
