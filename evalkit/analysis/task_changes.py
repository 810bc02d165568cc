"""Which tasks changed their own pass rate by more than chance explains."""

import math
from functools import lru_cache

import numpy as np

from evalkit.analysis.cells import Flags, Measure


def changed_tasks(old: Measure, new: Measure, level: float) -> Flags:
    """Fisher's exact test for each task, with Benjamini and Hochberg's bound on the share that is named wrongly.

    A task whose trials nearly all agree could not be significant however they were split between the variants.
    It is no test, so it does not raise the bar for the others.
    """
    tables = np.column_stack([old.count, old.total, new.count, new.total]).astype(int)
    # One number for each table, since finding the distinct ones among numbers is far quicker than among rows.
    keys = np.ravel_multi_index(tuple(tables.T), tuple(tables.max(axis=0, initial=0) + 1))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    p, least = np.array([fisher_p(*table) for table in tables[first].tolist()]).reshape(-1, 2)[places].T
    ordered = np.sort(p[least <= level])
    significant = ordered[ordered <= level * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(p <= significant.max(initial=-1))


@lru_cache(maxsize=4096)
def fisher_p(old_trials: int, old_passes: int, new_trials: int, new_passes: int) -> tuple[float, float]:
    """The two-sided p-value, and the least that any split of these passes would have."""
    passes = old_passes + new_passes
    splits = range(max(0, passes - new_trials), min(old_trials, passes) + 1)
    ways = {split: math.comb(old_trials, split) * math.comb(new_trials, passes - split) for split in splits}

    def share_as_rare_as(limit: int) -> float:
        return sum(count for count in ways.values() if count <= limit) / sum(ways.values())

    return share_as_rare_as(ways[old_passes]), share_as_rare_as(min(ways.values()))
