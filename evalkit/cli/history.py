"""`evalkit history`: the audit trail of each variant."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError, suggest

Row = dict[str, Any]

_QUERY = """
SELECT v.name, v.variant, v.study, v.presentation, v.presentation_bytes, v.settings, v.server_version,
    r.started_at, r.user, r.host, r.git_commit, r.evalkit_version
FROM variants AS v JOIN runs AS r ON r.study = v.study AND list_contains([arm.variant FOR arm IN r.arms], v.variant)
ORDER BY v.name, r.started_at
"""


def main(arguments: list[str]) -> int:
    parser = store_parser("history", default_study="all of them")
    parser.add_argument("variant", nargs="?", help="only this variant")
    parser.add_argument("--diff", action="store_true", help="show each change word by word")
    options = parser.parse_args(arguments)

    from evalkit.cli.presentations import print_diff
    from evalkit.store.results import load
    from evalkit.terminal import say
    from evalkit.variants.presentation import Presentation

    rows = load(options.results, options.study).rows(_QUERY)
    if options.variant:
        names = {row["name"] for row in rows if options.variant in (row["name"], row["variant"])}
        if not names:
            raise EvalkitError(f"No variant {options.variant!r}. {suggest(options.variant, {r['name'] for r in rows})}")
        rows = [row for row in rows if row["name"] in names]
    for name, runs in groupby(rows, lambda row: row["name"]):
        say(name, style="bold")
        earlier = None
        for run in runs:
            label = "" if run["variant"] == name else f" as {run['variant']}"
            commit = f", commit {run['git_commit'][:10]}" if run["git_commit"] else ""
            who = f"{run['user']}@{run['host']}"
            say(f"  {run['started_at']:%Y-%m-%d %H:%M} UTC  {who}  study {run['study']}{label}{commit}")
            for change in (
                _changes(earlier, run) if earlier else [f"{run['server_version']}, {run['presentation_bytes']:,} bytes"]
            ):
                say(f"      {change}")
            if options.diff and earlier and earlier["presentation"] != run["presentation"]:
                print_diff(
                    ("before", "after"), *(Presentation.from_json(row["presentation"]) for row in (earlier, run))
                )
            earlier = run
    return 0


def _changes(before: Row, after: Row) -> Iterator[str]:
    from evalkit.json_data import leaves
    from evalkit.variants.diff import diff_presentations
    from evalkit.variants.presentation import Presentation

    for key, what in (("server_version", "server"), ("evalkit_version", "evalkit")):
        if before[key] != after[key]:
            yield f"changed {what}: {before[key]} → {after[key]}"
    old, new = (leaves(json.loads(row["settings"])) for row in (before, after))
    if keys := [key for key in old | new if old.get(key) != new.get(key)]:
        yield f"changed settings: {', '.join(keys)}"
    for change in diff_presentations(*(Presentation.from_json(row["presentation"]) for row in (before, after))):
        yield f"changed {change.kind}: {change.part}, {change.before_bytes:,} → {change.after_bytes:,} bytes"
