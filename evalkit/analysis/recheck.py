"""Which tasks should run again before a variant is shipped."""

from typing import NamedTuple

from evalkit.analysis.summary import summarize
from evalkit.store.results import Results

MOST_TASKS = 6  # for each variant and agent: this many that seem broken, and then this many that seem fixed
TRIALS = 6  # on each side of each task


class Recheck(NamedTuple):
    """One side of one task, which needs `TRIALS` trials that are stored with `recheck`."""

    variant: str
    driver: str
    model: str | None
    client: str | None
    task: str


def rechecks_needed(results: Results) -> list[Recheck]:
    """Those that the store lacks. Ask again once they have run, since their outcome may call for others."""
    columns = ", ".join(Recheck._fields)
    query = f"SELECT {columns} FROM trials WHERE recheck AND status != 'error' GROUP BY ALL HAVING count(*) >= {TRIALS}"
    done = {Recheck(**row) for row in results.rows(query)}
    needed = (
        Recheck(side, group.agent.driver, group.agent.model, group.agent.client, task)
        for group in summarize(results).groups
        for item in group.comparisons
        if not group.agent.scripted and item.suite.verdict in ("better", "no_worse")
        for task in item.broke[:MOST_TASKS]
        for side in (item.contrast.baseline, item.contrast.variant)
    )
    return [each for each in dict.fromkeys(needed) if each not in done]
