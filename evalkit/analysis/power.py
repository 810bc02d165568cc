"""What a study could have seen, and what it would take to see a given effect, at 80% power."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

from evalkit.analysis.inference import ALPHA, fewest_clusters

POWER = 0.8
_MOST_REPEATS = 100
_z = NormalDist().inv_cdf


def units_needed(variance: float, effect: float, alpha: float = ALPHA) -> int:
    """Miller's formula (arXiv 2411.00640), given the variance of one unit's paired difference."""
    return math.ceil((_z(1 - alpha / 2) + _z(POWER)) ** 2 * variance / effect**2)


@dataclass(frozen=True)
class Noise:
    """The spread of one comparison, by cluster."""

    tasks: int
    clusters: int
    repeats: float
    variance: float  # of a cluster's mean difference
    within: float  # the part of `variance` that more repeats would shrink; 0 when that is unknown
    padding: float  # the squared deviations that the interval's pseudo-clusters add
    rate: bool
    alpha: float

    def detectable(self) -> float:
        """Infinite when no effect, however large, could have been shown."""
        ceiling = 1.0 if self.rate else 100 * math.sqrt(self.variance + self.padding)
        if not ceiling or not self._shows(ceiling, self.clusters, self.repeats):
            return math.inf
        steps = range(1, 100_001)
        step = bisect_left(
            steps, True, key=lambda i: self._shows(ceiling * i / len(steps), self.clusters, self.repeats)
        )
        return ceiling * steps[step] / len(steps)

    def tasks_needed(self, effect: float) -> int:
        """In clusters of the present size."""
        clusters = bisect_left(range(10**12), True, 2, key=lambda count: self._shows(effect, count, self.repeats))
        return math.ceil(clusters * self.tasks / self.clusters)

    def repeats_needed(self, effect: float) -> int | None:
        """None when repeats alone would not do, or nothing is known of how they vary."""
        more = range(math.floor(self.repeats) + 1, _MOST_REPEATS + 1) if self.within else ()
        return next((repeats for repeats in more if self._shows(effect, self.clusters, repeats)), None)

    def _shows(self, effect: float, clusters: int, repeats: float) -> bool:
        variance = self.variance - self.within + self.within * self.repeats / repeats
        if self.rate:  # outcomes that change at all must vary, even if none has so far
            variance = max(variance, effect * (1 - effect) / (repeats * self.tasks / self.clusters))
        needed = units_needed(variance + self.padding / clusters, effect, self.alpha)
        return clusters >= max(needed + 2, fewest_clusters(self.alpha))  # 2 more, as the variance is estimated
