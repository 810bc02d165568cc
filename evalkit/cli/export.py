"""`evalkit export`: a variant's changes, its Console config, or an entry that serves it."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.cli.config import write_config, write_new
from evalkit.cli.variants import Shown, named, plain_name, settings_parser, shown_variants, stored_study
from evalkit.errors import EvalkitError
from evalkit.redaction import redact, redact_definition, redacted
from evalkit.support.json_data import to_json
from evalkit.support.terminal import plain, say

if TYPE_CHECKING:
    from evalkit.store.results import Results

_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".diff": "diff"}


def export_command(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if (options.wrap or options.command or options.name or options.variant_file) and not options.entry:
        raise EvalkitError("--wrap, --command, --name and --variant-file need --entry.")
    if not (options.settings or options.study):
        say(
            "Note: with no settings, this exports Console's default. For a study's variant, add --study NAME.",
            stderr=True,
        )
    variants = shown_variants(options, results := stored_study(options))

    from evalkit.variants.lint import lint

    other = None if options.against is None else named(options.against, variants, "--against")
    shown = chosen_variant(
        options.variant, {label: each for label, each in variants.items() if each is not other}, results
    )
    if not options.format and options.output:
        options.format = _FORMATS.get(options.output.suffix)
    is_consoles_own = shown.variant.config and not shown.variant.overrides and shown.presentation == shown.advertised
    if options.entry:
        from evalkit.cli.entry import export_entry

        export_entry(shown, options)
    elif is_consoles_own and not (options.changes or other or options.format == "diff"):
        _export_config(shown, options)
    elif shown.variant.config and options.format in ("json", "yaml") and not (options.changes or other):
        raise EvalkitError(
            "Console's own config cannot hold `overrides`, `output` or a tool list. Use `tool` instead; "
            "or add --changes for the changed texts, or --entry to run the variant through evalkit serve."
        )
    else:
        first = next(iter(variants.values()))
        is_other_server = results and first.variant.server_name != shown.variant.server_name
        _export_changes(shown, other or (first if is_other_server else None), options)
    for finding in lint([shown]):
        say(f"Lint: {finding}", stderr=True, wrap=True)
    return 0


def _parser() -> ArgumentParser:
    parser = settings_parser("export", stored=True)
    add = parser.add_argument
    add(
        "--variant",
        metavar="LABEL",
        help="the variant to export (default: the only one; with --study, the one to ship)",
    )
    add("--against", metavar="LABEL", help="show the changes from this variant (default: from the unchanged server)")
    add("--changes", action="store_true", help="for Console too, write the changes and not a config")
    add("--entry", action="store_true", help="write the entry for a client's config that runs it through evalkit serve")
    real = parser.add_mutually_exclusive_group().add_argument
    real("--wrap", type=Path, metavar="FILE", help="the client's config with your own entry (default: server.file)")
    real("--command", help="your real server's command, if you have no entry for it")
    add("--name", help="that entry's name, if the config has several")
    add(
        "--variant-file",
        type=Path,
        metavar="FILE",
        help="where --entry writes the variant (default: NAME.variant.yaml)",
    )
    add("--format", choices=["diff", "json", "yaml"], help="default: by the output's name, or diff (a config: yaml)")
    add("-o", "--output", type=Path, metavar="FILE", help="a new file (default: standard output)")
    return parser


def chosen_variant(label: str | None, variants: dict[str, Shown], results: "Results | None") -> Shown:
    if label is None and len(variants) == 1:
        return next(iter(variants.values()))
    if label is None and results:
        from evalkit.report.outline import Outline

        if (decision := Outline.of(results, detailed=False).decision).action != "ship":
            raise EvalkitError(f"{decision.headline} To use a variant anyway, name it with --variant LABEL.")
        label = decision.variant
    return named(label or "", variants, "--variant")


def _export_changes(shown: Shown, other: Shown | None, options: Namespace) -> None:
    from evalkit.variants.diff import Change, Edit, Side, edits

    before = Side(other.presentation, other.variant) if other else Side(shown.as_it_comes())
    found = edits(before, Side(shown.presentation, shown.variant))
    if "output" in shown.presentation.extras:
        if example := shown.example():
            part = f"{example['tool']}: a real result, before and after"
            found.append(Edit(example["tool"], Change(part, "results", example["output"], example["given"])))
        else:
            say(
                "There is no example of a changed result. Give tasks= with scripts, or --study, to see one.",
                stderr=True,
            )
    if options.format in ("json", "yaml"):
        changes = redacted([edit.to_dict() for edit in found])
        write_config({"variant": shown.label, "against": other and other.label, "changes": changes}, options)
    else:
        heading = f"--- {other.label if other else plain_name(shown)}\n+++ {shown.label}"
        text = redact("\n".join([heading, *(edit.as_diff() for edit in found)]))
        if options.output:
            write_new(options.output, f"{text}\n")
        else:
            print(plain(text))
    if not found:
        mend = "" if other else " To compare two servers or revisions, add --against LABEL."
        say(f"{shown.label} changes nothing.{mend}", stderr=True)


def _export_config(shown: Shown, options: Namespace) -> None:
    from evalkit.servers.choose import server_settings
    from evalkit.servers.console.config import resolve
    from evalkit.servers.console.runtimes import find_console
    from evalkit.servers.console.settings import ConsoleSettings

    settings = server_settings(shown.server, shown.folder)
    assert isinstance(settings, ConsoleSettings)
    config = settings.read_config(shown.folder) | {"tool": shown.variant.config["tool"]}
    if shown.chose_languages:
        config["languages"] = shown.variant.languages
    executable = find_console(settings.executable, settings.version, shown.folder)
    text = to_json(resolve([config], "prune", executable=executable))
    write_config(json.loads(clean := redact_definition(text)), options)
    if clean != text:
        say("Note: values that may be secret are written as [secret]. Fill them in from your own config.", stderr=True)
    if "languages" not in config:
        say(
            "Note: it sets no languages, so Console offers its own default, which has R. Trials had Python and SQL.",
            stderr=True,
            wrap=True,
        )
    say(
        "Note: texts that are left generated also describe the sandbox and Python that Console runs with.",
        stderr=True,
        wrap=True,
    )
