"""Shipping a variant: `evalkit export` writes its changes or its Console config, and `evalkit serve` runs it."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.cli.config import write_config
from evalkit.cli.variants import Shown, named, plain_name, settings_parser, shown_variants, stored_study
from evalkit.errors import EvalkitError
from evalkit.support.terminal import plain, say

if TYPE_CHECKING:
    from evalkit.store.results import Results

_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".diff": "diff"}


def export_command(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    variants = shown_variants(options, results := stored_study(options))

    from evalkit.variants.lint import lint

    other = None if options.against is None else named(options.against, variants, "--against")
    shown = _chosen(options.variant, {label: each for label, each in variants.items() if each is not other}, results)
    if not options.format and options.output:
        options.format = _FORMATS.get(options.output.suffix)
    is_consoles_own = shown.variant.config and not shown.variant.overrides and shown.presentation == shown.advertised
    if options.entry:
        _export_entry(shown, results, options)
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
    add("--variant", metavar="LABEL", help="which one (default: the only one, or the one that the study would ship)")
    add("--against", metavar="LABEL", help="another variant (default: the server as it comes)")
    add("--changes", action="store_true", help="for Console too, write the changes and not a config")
    add("--entry", action="store_true", help="write the entry for a client's config that runs it through evalkit serve")
    add("--format", choices=["diff", "json", "yaml"], help="default: by the output's name, or diff (a config: yaml)")
    add("-o", "--output", type=Path, metavar="FILE", help="a new file (default: standard output)")
    return parser


def _chosen(label: str | None, variants: dict[str, Shown], results: "Results | None") -> Shown:
    if label is None and len(variants) == 1:
        return next(iter(variants.values()))
    if label is None and results:
        from evalkit.report.outline import Outline

        if (decision := Outline.of(results, detailed=False).decision).action != "ship":
            raise EvalkitError(f"{decision.headline} To take a variant all the same, name it with --variant LABEL.")
        label = decision.variant
    return named(label or "", variants, "--variant")


def _export_changes(shown: Shown, other: Shown | None, options: Namespace) -> None:
    from evalkit.redaction import redact, redacted
    from evalkit.variants.diff import Change, Edit, Side, edits

    before = Side(other.presentation, other.variant) if other else Side(shown.as_it_comes())
    found = edits(before, Side(shown.presentation, shown.variant))
    if "output" in shown.presentation.extras:
        if example := shown.example():
            part = f"{example['tool']}: a real result, before and after"
            found.append(Edit(example["tool"], Change(part, "results", example["output"], example["given"])))
        else:
            say("No changed result is at hand. Give tasks= with scripts, or --study, to see one.", stderr=True)
    if options.format in ("json", "yaml"):
        changes = redacted([edit.to_dict() for edit in found])
        write_config({"variant": shown.label, "against": other and other.label, "changes": changes}, options)
    else:
        heading = f"--- {other.label if other else plain_name(shown)}\n+++ {shown.label}"
        text = redact("\n".join([heading, *(edit.as_diff() for edit in found)]))
        if options.output:
            _write_new(options.output, f"{text}\n")
        else:
            print(plain(text))
    if not found:
        mend = "" if other else " To compare two servers or revisions, add --against LABEL."
        say(f"{shown.label} changes nothing.{mend}", stderr=True)


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Name a new file.") from error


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
    write_config(resolve([config], "prune", executable=executable), options)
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


def _export_entry(shown: Shown, results: "Results | None", options: Namespace) -> None:
    source = [f"--results={results.root}", f"--study={results.studies[0]}"] if results else options.settings
    arguments = ["-m", "evalkit", "serve", f"--project={shown.folder}", *source, f"--variant={shown.label}"]
    name = shown.server.options.get("name") or shown.server.name
    options.format = options.format or "json"
    write_config({"mcpServers": {str(name): {"command": sys.executable, "args": arguments}}}, options)


def serve_command(arguments: list[str]) -> int:
    parser = settings_parser("serve", stored=True)
    parser.add_argument("--variant", metavar="LABEL", help="as for evalkit export")
    parser.add_argument("--project", type=Path, metavar="DIR", help="where the settings' paths start (default: here)")
    parser.epilog = (
        "It speaks MCP on standard input and output. The server runs with no sandbox, and nothing is stored."
    )
    options = parser.parse_intermixed_args(arguments)

    from functools import partial

    import anyio

    from evalkit.config.sweep import COMMAND_SETTINGS, compose
    from evalkit.errors import first_cause
    from evalkit.privacy import Privacy
    from evalkit.servers.choose import server_for
    from evalkit.servers.serving.proxy import serve
    from evalkit.study.plan import variants_of

    if results := stored_study(options):
        shown = _chosen(options.variant, shown_variants(options, results), results)
        component, variant, folder = shown.server, shown.variant, options.project or shown.folder
    else:
        folder = (options.project or Path.cwd()).absolute()
        spec = compose(options.settings, folder, takes=COMMAND_SETTINGS).spec
        variants = {
            variant.name: (arm.server, variant) for arm, variant in zip(spec.arms, variants_of(spec), strict=True)
        }
        label = options.variant or (next(iter(variants)) if len(variants) == 1 else "")
        component, variant = named(label, variants, "--variant")
    if variant.files or not all(axis.can_be_served for axis, _ in variant.levels):
        say(
            "evalkit serve: a server cannot give a client `system`, `files` or `skills`. Install those yourself.",
            stderr=True,
        )
    server = server_for(component, variant, Privacy(), folder)
    try:
        anyio.run(
            serve, partial(server.transport, folder), variant, partial(server.keeps, ""), partial(say, stderr=True)
        )
    except (ExceptionGroup, OSError) as error:
        raise EvalkitError(f"The server failed: {first_cause(error)}") from None
    return 0
