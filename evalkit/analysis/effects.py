"""The effect of each axis of a factorial sweep: the mean over all pairs of variants that differ in it alone."""

from collections.abc import Mapping, Sequence

from evalkit.analysis.comparison import Contrast


def axis_contrasts(axes: Sequence[Mapping[str, str]], scripted: bool, reworded: set[tuple[int, int]]) -> list[Contrast]:
    """`axes` has each variant's levels, the baseline's first. `reworded` has the pairs that differ in prose alone."""
    names = list(dict.fromkeys(name for levels in axes for name in levels))
    axes = [dict.fromkeys(names, "default") | dict(levels) for levels in axes]
    pairs: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for after, new in enumerate(axes):
        for before, old in enumerate(axes):
            differing = [name for name in names if old[name] != new[name]]
            if len(differing) == 1 and old[axis := differing[0]] == axes[0][axis]:
                pairs.setdefault((axis, new[axis]), []).append((before, after))
    if len({axis for axis, _ in pairs}) < 2 or all(len(matched) == 1 for matched in pairs.values()):
        return []  # the variants' own verdicts say it all
    return [
        Contrast(f"{axis}={level}", f"{axis}={axes[0][axis]}", matched, scripted, reworded >= set(matched))
        for (axis, level), matched in sorted(pairs.items(), key=lambda entry: names.index(entry[0][0]))
    ]
