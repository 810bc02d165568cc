"""The level of each round of a study that stops once it is decided: Wang and Tsiatis's boundary.

An interval at a round's level covers the truth in all rounds at once, so it is valid whenever the study stops.
"""

from functools import cache
from math import erfc, sqrt

import numpy as np

# Between O'Brien and Fleming's 0, which hardly ever stops early, and Pocock's 0.5, which costs much power at the end.
SHAPE = 0.35
_STEP = 0.05  # of the grid, in standard deviations of one round


def round_level(level: float, done: int, most: int, shape: float = SHAPE) -> float:
    """The level after `done` of at most `most` rounds, such that all rounds together have `level`."""
    if most <= 1:
        return level
    share = min(max(done, 1), most) / most
    return erfc(last_critical_value(level, most, shape) * share ** (shape - 0.5) / sqrt(2))


@cache
def last_critical_value(level: float, rounds: int, shape: float) -> float:
    low, high = 0.0, 10.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if _chance_of_crossing(middle, rounds, shape) > level else (low, middle)
    return high


def _chance_of_crossing(critical: float, rounds: int, shape: float) -> float:
    """For a sum of standard normal steps, one a round. Its distribution is carried forward on a grid."""
    bounds = critical * rounds ** (0.5 - shape) * np.arange(1, rounds + 1) ** shape
    step = np.exp(-((_STEP * np.arange(-160, 161)) ** 2) / 2)
    reach = int(bounds[-1] / _STEP) + 161
    distance = _STEP * np.abs(np.arange(-reach, reach + 1))
    mass = (distance == 0).astype(float)
    for bound in bounds:
        inside = np.clip((bound - distance) / _STEP + 0.5, 0, 1)  # the share of each cell
        mass = np.convolve(mass, step / step.sum(), "same") * inside
    return float(1 - mass.sum())
