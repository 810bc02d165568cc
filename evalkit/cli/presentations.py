"""`evalkit diff`, `lint` and `history`: what variants present, and how that differs."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from evalkit.cli.options import store_parser
from evalkit.cli.variants import plain_name, settings_parser, shown_variants, stored_study
from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json, leaves

if TYPE_CHECKING:
    from rich.text import Text

    from evalkit.variants.diff import Change
    from evalkit.variants.presentation import Presentation


def diff_command(arguments: list[str]) -> int:
    options = settings_parser("diff", stored=True).parse_intermixed_args(arguments)
    first, *others = shown_variants(options, stored_study(options)).values()
    if not others:
        print_diff((plain_name(first), first.label), first.as_it_comes(), first.presentation)
    for index, other in enumerate(others):
        print("\n" * bool(index), end="")
        print_diff((first.label, other.label), first.presentation, other.presentation)
    return 0


def lint_command(arguments: list[str]) -> int:
    parser = settings_parser("lint", stored=True)
    parser.epilog = "Exits with 1 when there are findings."
    options = parser.parse_intermixed_args(arguments)
    variants = list(shown_variants(options, stored_study(options)).values())

    from evalkit.support.terminal import say
    from evalkit.variants.lint import lint

    findings = lint(variants)
    say("\n".join(findings) or f"No findings in {', '.join(variant.label for variant in variants)}.")
    return 1 if findings else 0


_QUERY = """
SELECT v.name, v.variant, v.study, v.presentation, v.presentation_bytes, v.settings, v.server_version,
    r.started_at, r.user, r.host, r.git_commit, r.evalkit_version
FROM variants AS v JOIN runs AS r ON r.study = v.study AND list_contains([arm.variant FOR arm IN r.arms], v.variant)
ORDER BY v.name, r.started_at
"""


def history_command(arguments: list[str]) -> int:
    parser = store_parser("history", default_study="all of them")
    parser.add_argument("variant", nargs="?", help="only this variant")
    parser.add_argument("--diff", action="store_true", help="show each change word by word")
    options = parser.parse_args(arguments)

    from evalkit.store.results import load
    from evalkit.support.terminal import say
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


def _changes(before: Json, after: Json) -> Iterator[str]:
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


def print_diff(labels: tuple[str, str], before: "Presentation", after: "Presentation") -> None:
    from rich import box
    from rich.table import Table

    from evalkit.cli.tables import print_table
    from evalkit.support.terminal import plain, say, screen
    from evalkit.variants.diff import diff_presentations, without_removed_tools

    changes = diff_presentations(before, after)
    kinds = {change.kind for change in changes}
    phrases = {"schema": "the schema changes", "results": "results change", "prose": "prose changes"}
    verdict = ", ".join(phrase for kind, phrase in phrases.items() if kind in kinds) or "identical"
    say(f"{labels[0]} → {labels[1]}: {'only ' if kinds == {'prose'} else ''}{verdict}\n", style="bold")
    old, new = before.sizes(), after.sizes()
    rows = [[key.removesuffix("_bytes"), f"{old[key]:,}", f"{new[key]:,}", f"{new[key] - old[key]:+,}"] for key in old]
    print_table(["bytes", *labels, "change"], rows)
    console = screen()
    for change in without_removed_tools(changes, before, after):
        say(f"\n{change.part} ({change.kind}, {change.before_bytes:,} → {change.after_bytes:,} bytes)", style="bold")
        table = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, expand=True)
        for label in labels:
            table.add_column(plain(label), ratio=1, overflow="fold")
        coloured = console.color_system is not None and not console.no_color
        table.add_row(_side(change, "removed", coloured), _side(change, "added", coloured))
        console.print(table)


def _side(change: "Change", own: str, coloured: bool) -> "Text":
    from rich.text import Text

    from evalkit.support.terminal import plain

    whole, style, marks = (change.before, "red", "[-{}-]") if own == "removed" else (change.after, "green", "{{+{}+}}")
    if not whole:
        return Text("(absent)" if whole is None else "(empty)", style="dim")
    text = Text()
    for span in change.spans:
        if span.change == own:
            text.append(plain(span.text if coloured else marks.format(span.text)), style=f"bold {style}")
        elif span.change == "same":
            long = len(span.text) > 200
            text.append(plain(f"{span.text[:80]} … {span.text[-80:]}" if long else span.text))
    return text
