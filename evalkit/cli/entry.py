"""`evalkit export --entry`: the user's own entry for a server, wrapped, and the variant file that it names."""

import re
from argparse import Namespace
from pathlib import Path

from evalkit.cli.config import write_config, write_new, write_text
from evalkit.cli.variants import Shown
from evalkit.errors import EvalkitError
from evalkit.servers.choose import server_settings
from evalkit.servers.client_config import list_entries
from evalkit.servers.serving.entry import OwnEntry, as_toml
from evalkit.support.files import read_text
from evalkit.support.paths import user_path
from evalkit.support.terminal import say
from evalkit.support.words import listing
from evalkit.variants.variant_file import variant_text

_OF_THE_STUDY = ("set_env", "args", "ref", "url", "python", "r")  # server settings that the entry leaves out


def export_entry(shown: Shown, options: Namespace) -> None:
    own, text = _own_entry(shown, options), variant_text(shown.variant)
    path = options.variant_file or Path(re.sub(r"[^\w.-]", "_", own.name) + ".variant.yaml")
    config = own.wrapped(path.absolute(), Path.cwd())
    if options.output and options.output.exists():
        raise EvalkitError(f"{options.output} exists. Name a new file.")
    if not path.exists():
        write_new(path, text)
    elif read_text(path).strip() != text.strip():
        raise EvalkitError(f"{path} holds another variant. Delete it, or name a new file with --variant-file FILE.")
    if own.is_codex and not options.format:
        write_text(f"{as_toml(config)}\n", options)
    else:
        write_config(config, Namespace(format=options.format or "json", output=options.output))
    for note in _notes(shown, own, path):
        say(note, stderr=True, wrap=True)


def _own_entry(shown: Shown, options: Namespace) -> OwnEntry:
    settings = server_settings(shown.server, shown.folder)
    names = getattr(settings, "names", [])
    if options.wrap:
        listed = list(list_entries(options.wrap))
        name = options.name or next((each for each in names if each in listed), None)
        if name is None and listed[1:]:
            raise EvalkitError(f"{options.wrap} lists {listing(listed)}. Choose one with --name NAME.")
        return OwnEntry.read(options.wrap.absolute(), name)
    if options.command is not None:
        return OwnEntry.of_command(options.name or next(iter(names), shown.server.name), options.command)
    if settings.kind == "mcp_json":
        file = shown.folder / user_path(settings.model_dump()["file"])
        return OwnEntry.read(file, options.name or next(iter(names), None))
    name = options.name or shown.server.name
    if shown.variant.config:
        given = settings.model_dump(include={"config", "version", "executable"}, exclude_none=True)
        return OwnEntry(name, {"args": [f"server.{key}={value}" for key, value in given.items()]})
    # Any word of the study's command or URL may choose a test backend, and no rule can tell which.
    raise EvalkitError(
        f"The study's server={shown.server.name} may be a test backend, so it is not exported. Name the config that "
        "has your real entry, with --wrap FILE, or give the real server's command, with --command 'PROGRAM ARGS'."
    )


def _notes(shown: Shown, own: OwnEntry, path: Path) -> list[str]:
    left = [f"server.{key}" for key in _OF_THE_STUDY if shown.server.options.get(key)]
    unserved = [axis.key for axis, _ in shown.variant.levels if not axis.can_be_served]
    unserved += ["files and skills"] * bool(shown.variant.files)
    notes = {
        f"The variant is in {path}, which you can commit.": True,
        f"Put this entry in place of {own.name} in {own.file}.": own.file,
        "There was no entry of yours, so this one starts evalkit's Console. To wrap your own, add --wrap FILE.": (
            not own.file and "command" not in own.keys
        ),
        f"It leaves out the study's {listing(left)}.": left,
        f"Your entry spells out values that may be secret. Set them in the client's environment, or copy them into "
        f"the new entry: {listing(own.withheld)}.": own.withheld,
        "If the server needs a login, run evalkit login once.": own.keys.keys() & {"url", "httpUrl"},
        f"A server cannot give a client the variant's {listing(unserved)}. Install those yourself.": unserved,
    }
    return [note for note, applies in notes.items() if applies]
