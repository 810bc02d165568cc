"""Whether a variant saves at least a given share of an amount, such as a third of the tokens."""

from dataclasses import dataclass

from evalkit.analysis.cells import Cells
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.inference import fewest_clusters
from evalkit.analysis.metrics import Metric
from evalkit.analysis.pairing import Estimate, Pairing, Scope


@dataclass(frozen=True)
class Saving:
    estimate: Estimate
    shown: bool  # to be at least the share that was asked for, on the paired tasks
    unmeasured: list[str]


def measure_saving(cells: Cells, item: Comparison, metric: Metric, share: float, scope: Scope) -> Saving:
    """Compares the variant with what is left of the baseline after the saving, so the errors of both count."""
    pairs, scripted, level = item.contrast.pairs, item.contrast.scripted, item.level
    plain = Pairing(cells, metric, pairs, scripted=scripted)
    target = Pairing(cells, metric, pairs, scripted=scripted, baseline_factor=1 - share)
    estimate = plain.estimate()
    if not estimate.baseline_mean > 0:
        shown = False
    elif scope == "general":
        shown = len(target.sample) >= fewest_clusters(level) and target.interval(scope, level)[1] <= 0
    else:
        shown = (target.sample.mean if plain.exact else target.interval(scope, level)[1]) <= 0
    return Saving(estimate, shown, cells.names(plain.unmeasured))
