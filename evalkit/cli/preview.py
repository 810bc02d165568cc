"""`evalkit preview KEY=VALUE …`: what a real client sends of each variant."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

from evalkit.cli.variants import observed_variants, settings_parser
from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json, to_json

if TYPE_CHECKING:
    from evalkit.drivers.clients.base import RealClient
    from evalkit.drivers.clients.program import Program
    from evalkit.study.spec import StudySpec
    from evalkit.variants.diff import Change
    from evalkit.variants.presentation import Presentation

_DEFAULT_MODEL = "the-clients-own"
_MODES = {
    "up front": "The model gets the tools up front.",
    "search": "The model must search for the tools.",
    "code": "The model looks the tools up and calls them from JavaScript, and reads their schemas as TypeScript.",
}


def preview_command(arguments: list[str]) -> int:
    parser = settings_parser("preview")
    parser.add_argument("--json", action="store_true", help="print all that was recorded, one variant a line")
    parser.epilog = (
        "driver=codex or driver=claude_code chooses the client; otherwise it is each one on PATH. "
        "model=openai model.name=NAME, or model=anthropic, chooses its model. Exits with 1 when text is lost."
    )
    given = parser.parse_intermixed_args(arguments)

    from evalkit.config.sweep import compose
    from evalkit.drivers.clients.preview import preview
    from evalkit.redaction import redacted
    from evalkit.support.background import run_async
    from evalkit.support.terminal import say
    from evalkit.variants.cuts import cuts, describe_cuts

    settings = _completed(given.settings)
    spec = compose(settings).spec
    clients = _clients(spec)
    subjects = observed_variants(settings)
    verdicts, is_lost = [], False
    for client, program in clients:
        sent = {each: run_async(partial(preview, client, program, each.presentation, spec.folder)) for each in subjects}
        for subject, shown in sent.items():
            who, lost = _who(client, shown), cuts(subject.presentation, shown)
            is_lost |= bool(lost)
            verdicts.append(f"{subject.label}: {who} {describe_cuts(lost) or 'keeps every text'}.")
            if given.json:
                print(to_json(redacted({"variant": subject.label, "lost": [each.part for each in lost], **shown})))
            else:
                say(f"{subject.label} through {who}", style="bold")
                _print_variant(subject.presentation, shown, lost)
        for one, other in combinations(subjects, 2):
            if sent[one] == sent[other]:
                verdicts.append(f"{one.label} and {other.label} reach the model identical through {who}.")
    say("\n".join(verdicts), stderr=given.json)
    return 1 if is_lost else 0


def _completed(settings: list[str]) -> list[str]:
    """Add a stand-in driver or model. A run needs both, but a preview needs only one of them."""
    from evalkit.config.sweep import compose

    groups = {setting.partition("=")[0].partition(".")[0] for setting in settings}
    try:
        compose(settings)
    except EvalkitError:
        if "driver" in groups and "model" not in groups:
            return [*settings, "model=openai", f"model.name={_DEFAULT_MODEL}"]
        if "model" in groups and "driver" not in groups:
            return [*settings, "driver=model"]
        raise
    return settings


def _clients(spec: "StudySpec") -> list[tuple["RealClient", "Program"]]:
    """The clients that the settings name or, if they name none, those that are installed."""
    import shutil

    from evalkit.drivers.clients.driver import CLIENTS, make_client
    from evalkit.drivers.clients.program import Program, how_to_get
    from evalkit.support.components import load_target

    named = [(getattr(load_target(arm.driver.target, spec.folder), "client_class", None), arm) for arm in spec.arms]
    chosen = [(kind, arm.driver.options, arm.model) for kind, arm in named if kind]
    required = {kind for kind, _, _ in chosen}
    if not chosen:
        chosen = [(kind, {}, arm.model) for kind in CLIENTS if shutil.which(kind.command) for arm in spec.arms]
    if not chosen:
        mends = "".join(f"\n{kind.title}: {how_to_get(kind)}" for kind in CLIENTS)
        raise EvalkitError(f"preview needs driver=codex or driver=claude_code, and neither client is on PATH.{mends}")
    server = spec.arms[0].server_name
    clients = []
    for kind, options, model in chosen:
        if model is None or model.name == _DEFAULT_MODEL:
            clients.append(make_client(kind, options, server, None))
        elif model.provider == kind.provider:
            clients.append(make_client(kind, options, server, model.name))
    if not clients or required - set(map(type, clients)):
        needs = dict.fromkeys(f"{kind.title} needs model={kind.provider}" for kind, _, _ in chosen)
        raise EvalkitError(f"{', and '.join(needs)}. Without model=, a client uses its default.")
    return [(client, Program.of(client, spec.folder)) for client in dict.fromkeys(clients)]


def _who(client: "RealClient", sent: Json) -> str:
    options = client.options.model_dump(exclude_defaults=True, exclude={"executable"})
    details = [sent["model"], *(f"{key}={to_json(value)}" for key, value in options.items())]
    return f"{sent['client']} ({', '.join(details)})"


def _print_variant(advertised: "Presentation", sent: Json, lost: list["Change"]) -> None:
    from evalkit.cli.tables import print_table
    from evalkit.support.terminal import say
    from evalkit.variants.cuts import dropped_keywords
    from evalkit.variants.diff import Change
    from evalkit.variants.presentation import Presentation

    first, searches = Presentation(**sent["first"]), sent["mode"] != "up front"
    say(f"{_MODES[sent['mode']]}\n")
    defined = [tool for tool in first.tools if tool["inputSchema"]]  # the others are only named
    columns = {"advertised": advertised, "at first": Presentation(first.instructions, defined)}
    if searches:
        columns["after a search"] = Presentation(**sent["received"])
    sizes = [each.sizes() for each in columns.values()]
    parts = ("instructions", "description", "parameters")
    print_table(["bytes", *columns], [[part, *(f"{size[f'{part}_bytes']:,}" for size in sizes)] for part in parts])
    total = f"\nWith the client's own texts and tools, the first request has {_size([sent['system'], sent['tools']])}."
    say(f"{total} A search adds {_size(sent['found'])}." if searches else total)

    if searches:
        names = ", ".join(tool["name"] for tool in first.tools)
        say(f"\nAt first: {f'the names of the tools ({names})' if names else 'no tool'}", style="bold")
        if advertised.instructions:
            _print_change(Change("instructions", "prose", advertised.instructions, first.instructions))
    say(
        f"\n{'After a search' if searches else 'At first'}: {'text is lost' if lost else 'no text is lost'}",
        style="bold",
    )
    for change in lost:
        _print_change(change)
    if keywords := dropped_keywords(advertised, sent):
        say(f"  Dropped from the schemas: {', '.join(keywords)}")
    say()


def _print_change(change: "Change") -> None:
    from evalkit.support.terminal import say

    fate = "whole" if change.before == change.after else "cut" if change.after else "dropped"
    say(f"  {change.part}: {fate}, {change.before_bytes:,} → {change.after_bytes:,} bytes")
    say(f"    {''.join(_word_diff(change))}", style="dim")


def _word_diff(change: "Change") -> Iterator[str]:
    marks = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
    for span in change.spans:
        text = span.text.replace("\n", " ")
        yield marks[span.change].format(f"{text[:50]} … {text[-50:]}" if len(text) > 110 else text)


def _size(data: object) -> str:
    return f"{len(to_json(data).encode()):,} bytes"
