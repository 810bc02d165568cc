"""`evalkit export KEY=VALUE …`: one variant as its changed texts, or as a pruned Console config."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.cli.config import write_config
from evalkit.cli.presentations import observed_variants, settings_parser
from evalkit.errors import EvalkitError, suggest

if TYPE_CHECKING:
    from evalkit.servers.console.server import ConsoleServer
    from evalkit.trial.arm import Subject

_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".diff": "diff"}


def export_command(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    subjects = {subject.label: subject for subject in observed_variants(options.settings)}

    from evalkit.servers.console.server import ConsoleServer
    from evalkit.support.terminal import say
    from evalkit.variants.lint import lint

    other = None if options.against is None else _named(options.against, subjects, "--against")
    others = [label for label in subjects if label != options.against]
    subject = _named(options.variant or (others[0] if len(others) == 1 else ""), subjects, "--variant")
    if not options.format and options.output:
        options.format = _FORMATS.get(options.output.suffix)
    if not isinstance(subject.server, ConsoleServer):
        _export_changes(subject, other, options)
    elif options.changes or other or options.format == "diff":
        # What Console advertises already has the variant's texts.
        _export_changes(subject, other or observed_variants(options.settings, server_of=subject)[0], options)
    else:
        _export_config(subject, subject.server, options)
    for finding in lint([subject]):
        say(f"Lint: {finding}", stderr=True)
    return 0


def _parser() -> ArgumentParser:
    parser = settings_parser("export")
    add = parser.add_argument
    add("--variant", metavar="LABEL", help="which one, when the settings are a sweep")
    add("--against", metavar="LABEL", help="another variant of the sweep (default: the server as it comes)")
    add("--changes", action="store_true", help="for Console too, write the changed texts and not a config")
    add("--format", choices=["diff", "json", "yaml"], help="default: by the output's name, or diff (a config: yaml)")
    add("-o", "--output", type=Path, metavar="FILE", help="a new file (default: standard output)")
    return parser


def _named(label: str, subjects: dict[str, "Subject"], option: str) -> "Subject":
    if label not in subjects:
        raise EvalkitError(f"Name one variant with {option} LABEL. {suggest(label, subjects)}")
    return subjects[label]


def _export_changes(subject: "Subject", other: "Subject | None", options: Namespace) -> None:
    from evalkit.redaction import redact, redacted
    from evalkit.support.terminal import plain, say
    from evalkit.variants.diff import Side, edits

    before = Side(other.presentation, other.variant) if other else Side(subject.advertised)
    found = edits(before, Side(subject.presentation, subject.variant))
    if options.format in ("json", "yaml"):
        changes = redacted([edit.to_dict() for edit in found])
        write_config({"variant": subject.label, "against": options.against, "changes": changes}, options)
    else:
        heading = f"--- {options.against or 'as it comes'}\n+++ {subject.label}"
        text = redact("\n".join([heading, *(edit.as_diff() for edit in found)]))
        if options.output:
            _write_new(options.output, f"{text}\n")
        else:
            print(plain(text))
    if not found:
        mend = "" if options.against else " To compare two servers or revisions, add --against LABEL."
        say(f"{subject.label} changes nothing.{mend}", stderr=True)


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Name a new file.") from error


def _export_config(subject: "Subject", server: "ConsoleServer", options: Namespace) -> None:
    from evalkit.servers.console.config import resolve
    from evalkit.support.terminal import say

    if subject.variant.overrides or subject.presentation != subject.advertised:
        raise EvalkitError(
            "`overrides` work in evalkit only, so Console cannot serve this variant. "
            "Use `tool` instead, or add --changes to get its changed texts."
        )
    write_config(resolve([server.config], "prune", executable=server.executable), options)
    say("Note: texts that are left generated also describe the sandbox and Python that Console runs with.", stderr=True)
