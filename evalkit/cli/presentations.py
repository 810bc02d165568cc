"""What `diff`, `lint`, `export` and `history` share: variants from settings, and their differences on screen."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.cli.options import command_parser

if TYPE_CHECKING:
    from rich.text import Text

    from evalkit.study.arms import Subject
    from evalkit.variants.diff import Change
    from evalkit.variants.presentation import Presentation


def settings_parser(command: str) -> ArgumentParser:
    parser = command_parser(command)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for a run; see evalkit --help")
    parser.add_argument("-m", "--multirun", action="store_true", help="optional: commas always sweep")
    return parser


def observed_variants(settings: list[str], *, server_of: "Subject | None" = None) -> list["Subject"]:
    """Each server is started for its handshake only. `server_of` gives just that variant's server, as it comes."""
    from evalkit.background import run_async
    from evalkit.config.sweep import COMMAND_SETTINGS, compose
    from evalkit.servers.privacy import Privacy
    from evalkit.study.arms import make_subjects

    sweep = compose(settings, takes=COMMAND_SETTINGS)  # an experiment for `optimize` can be exported too
    spec = sweep.spec
    if server_of:
        server = server_of.spec.server
        options = {key: value for key, value in server.options.items() if key != "defaults"}
        spec = spec.replace(arms=[{"server": server.model_copy(update={"options": options})}])
    subjects = list(dict.fromkeys(make_subjects(spec, Privacy.of([], spec.folder))))

    from evalkit.study.preflight import observe
    from evalkit.study.workload import load_workload

    tasks = load_workload(spec, Path(sweep.results)).tasks if spec.tasks else []  # a server may start from their files
    run_async(partial(observe, subjects, spec.limits, tasks))
    return subjects


def print_diff(labels: tuple[str, str], before: "Presentation", after: "Presentation") -> None:
    from rich import box
    from rich.table import Table

    from evalkit.cli.tables import print_table
    from evalkit.terminal import plain, say, screen
    from evalkit.variants.diff import diff_presentations

    changes = diff_presentations(before, after)
    kinds = {change.kind for change in changes}
    verdict = "the schema changes" if "schema" in kinds else "only prose changes" if kinds else "identical"
    say(f"{labels[0]} → {labels[1]}: {verdict}{', and so does prose' if len(kinds) == 2 else ''}\n", style="bold")
    old, new = before.sizes(), after.sizes()
    rows = [[key.removesuffix("_bytes"), f"{old[key]:,}", f"{new[key]:,}", f"{new[key] - old[key]:+,}"] for key in old]
    print_table(["bytes", *labels, "change"], rows)
    console = screen()
    for change in changes:
        say(f"\n{change.part} ({change.kind}, {change.before_bytes:,} → {change.after_bytes:,} bytes)", style="bold")
        table = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, expand=True)
        for label in labels:
            table.add_column(plain(label), ratio=1, overflow="fold")
        coloured = console.color_system is not None and not console.no_color
        table.add_row(_side(change, "removed", coloured), _side(change, "added", coloured))
        console.print(table)


def _side(change: "Change", own: str, coloured: bool) -> "Text":
    from rich.text import Text

    from evalkit.terminal import plain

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
