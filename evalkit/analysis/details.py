"""What a store shows besides the figures: what did not finish, what could not run, and why trials failed."""

import json
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evalkit.analysis.data import Group
from evalkit.analysis.trial_filters import DID_NOT_PASS
from evalkit.store.results import Results
from evalkit.support.json_data import Json
from evalkit.variants.presentation import Presentation

if TYPE_CHECKING:
    from evalkit.variants.diff import Change

Counts = dict[str, list[int]]  # a count for each variant. The most frequent keys come first.

_MOST_EXAMPLES, _MOST_NAMES = 3, 100
_IDENTIFIER = re.compile(r"(?=\S*\d)\S{6,}|\d+\.\d+")  # a request's id, a path, a time; not a status such as 429
_CALL = "variant, task || ' call ' || step AS name"


@dataclass
class Unfinished:
    """Trials that are missing, or that ended in error for one reason."""

    status: str  # `error` or `missing`
    reason: str | None  # of one of them
    trials: int = 0
    examples: list[Json] = field(default_factory=list)  # rows of the view `unfinished`


@dataclass(frozen=True)
class Listed:
    """The same thing happened to these tasks, or calls, under these variants."""

    variants: list[str]
    text: str
    names: list[str]  # the first hundred
    total: int


def unfinished(results: Results) -> list[Unfinished]:
    """Unfinished trials by reason, the commonest error first. Reasons that differ only in a task or id count as one."""
    rows = results.rows(f"""
        SELECT status, reason, CASE WHEN contains(reason, task) THEN task END AS named_task, count(*) AS trials,
            min({{'task': task, 'variant': variant, 'model': model, 'client': client, 'repeat': repeat}},
                {_MOST_EXAMPLES}) AS examples
        FROM unfinished GROUP BY 1, 2, 3 ORDER BY examples""")
    found: dict[tuple[str, str], Unfinished] = {}
    for row in rows:
        reason = re.sub(rf"\b{re.escape(row['named_task'] or '')}\b", "", row["reason"] or "")
        alike = found.setdefault((row["status"], _IDENTIFIER.sub("", reason)), Unfinished(row["status"], row["reason"]))
        alike.trials += row["trials"]
        alike.examples = [*alike.examples, *row["examples"]][:_MOST_EXAMPLES]
    return sorted(found.values(), key=lambda each: (each.status, -each.trials))


def listed(results: Results, group: Group) -> dict[str, list[Listed]]:
    """The unsupported tasks, and a replay's rejected and changed calls. Tasks that the baseline ran come first."""
    events = {}
    if group.cells.unsupported.any():
        events["unsupported"] = f"""
            SELECT variant, task AS name, reason AS text FROM {group.rows("trials")} WHERE status = 'unsupported'"""
    if group.keys["driver"] == "replay":
        events["rejected"] = f"""
            SELECT {_CALL}, left(trim(output), 300) AS text FROM {group.rows("calls")} WHERE outcome LIKE 'rejected%'"""
        events["changed"] = f"""
            SELECT {_CALL},
                concat('was ', to_json(left(recorded_output, 100)), ', now ', to_json(left(output, 100))) AS text
            FROM {group.rows("calls")} WHERE changed AND outcome NOT LIKE 'rejected%'"""
    found: dict[str, list[Listed]] = {"unsupported": [], "rejected": [], "changed": []}
    for kind, query in events.items():
        rows = results.rows(f"""
            SELECT variants, coalesce(text, '') AS text, min(name, {_MOST_NAMES}) AS names, count(*) AS total
            FROM (SELECT name, text, list_sort(list(DISTINCT variant)) AS variants FROM ({query}) GROUP BY name, text)
            GROUP BY 1, 2 ORDER BY names, variants, text""")
        found[kind] = [Listed(sorted(row.pop("variants"), key=group.variants.index), **row) for row in rows]
    found["unsupported"].sort(key=lambda each: group.variants[0] in each.variants)
    return found


def failures(results: Results, group: Group, key: str) -> Counts:
    """The trials that did not pass, by `kind` or by `tag`."""
    failed = f"(FROM {group.rows('trials')} WHERE {DID_NOT_PASS})"
    rows = {
        "kind": f"SELECT variant, failure AS key FROM {failed}",
        "tag": f"SELECT variant, unnest(tags) AS key FROM {failed}",
    }[key]
    counts: Counts = {}
    for row in results.rows(f"SELECT key, variant, count(*) AS trials FROM ({rows}) GROUP BY ALL"):
        counts.setdefault(row["key"], [0] * len(group.variants))[group.variants.index(row["variant"])] = row["trials"]
    return dict(sorted(counts.items(), key=lambda entry: (-sum(entry[1]), entry[0])))


def client_cuts(results: Results, group: Group) -> "dict[str, list[Change]]":
    """For each variant, what a real client did not pass on to the model."""
    rows = results.rows(f"""
        SELECT variant, sent, presentation FROM {group.rows("sent")} JOIN variants USING (variant)
        WHERE json_exists(sent, 'received')""")
    if not rows:
        return {}
    from evalkit.variants.cuts import cuts  # slow to import

    found = {row["variant"]: cuts(Presentation.from_json(row["presentation"]), json.loads(row["sent"])) for row in rows}
    return {variant: found[variant] for variant in group.variants if found.get(variant)}


def changed_results(results: Results) -> dict[str, dict[str, str]]:
    """By variant, one result that it changed: the `tool`, and the start of its `output` and of what was `given`."""
    if not results.rows("FROM variants WHERE presentation LIKE '%\"extras\":%' LIMIT 1"):
        return {}
    rows = results.rows("""
        SELECT variant, min({'place': [task, repeat::TEXT, step::TEXT], 'tool': tool, 'output': left(output, 2000),
            'given': left(given, 2000)}) AS example
        FROM calls WHERE given NOT NULL GROUP BY variant""")
    return {row["variant"]: row["example"] for row in rows}
