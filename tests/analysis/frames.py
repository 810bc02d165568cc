"""DataFrames of trials, written by hand."""

import pandas as pd

from evalkit import compare


def frame(metric="passed", **variants):
    """Each variant has a value for each task, or a list of them for its repeats."""
    rows = [
        {"variant": variant, "task": f"t{number:02}", "repeat": repeat, metric: value}
        for variant, tasks in variants.items()
        for number, values in enumerate(tasks)
        for repeat, value in enumerate(values if isinstance(values, list) else [values])
    ]
    return pd.DataFrame(rows)


def only(trials, **options):
    (row,) = compare(trials, **options).itertuples()
    return row
