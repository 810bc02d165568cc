"""The result of a search: its one finalist against the baseline, on the held-out tasks."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.summary import summarize
from evalkit.optimize.search import Search
from evalkit.optimize.wording import Texts

_KINDS = {"optimize": "optimized", "ablate": "shortened"}


@dataclass(frozen=True)
class Conclusion:
    label: str
    passes: Comparison
    tokens: Comparison | None  # where they are part of the goal
    variant_file: Path | None  # None says to keep the baseline


def conclude(search: Search, changes: Texts) -> Conclusion:
    label = search.wording.label(_KINDS[search.command], changes)
    search.confirm(label, changes)
    results = search.held_out_study.results()

    def compare(metric: str, margin: float | None = None) -> Comparison:
        summary = summarize(results, baseline=search.wording.baseline.label, metric=metric, margin=margin)
        return next(item for item in summary.groups[0].comparisons if item.contrast.variant == label)

    if search.settings.seeks_gain:
        passes, tokens = compare("passed"), None
    else:
        passes, tokens = compare("passed", search.margin), compare("total_tokens")
    has_won = wins(passes, tokens, must_save=search.command == "optimize")
    file = search.wording.write_variant(label, changes, search.spec.folder) if has_won else None
    return Conclusion(label, passes, tokens, file)


def wins(passes: Comparison, tokens: Comparison | None = None, *, must_save: bool = True) -> bool:
    """An ablation's finalist is shorter as a matter of fact, so its trials need only not use more tokens."""
    if tokens is None:
        return passes.suite.verdict == "better"
    is_cheaper = tokens.suite.verdict == "better" if must_save else tokens.suite.verdict != "worse"
    return is_cheaper and passes.suite.verdict in ("better", "no_worse")
