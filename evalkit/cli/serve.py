"""`evalkit serve`."""

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalkit.cli.variants import named, settings_parser, shown_variants, stored_study
from evalkit.errors import EvalkitError
from evalkit.redaction import holds_secret, keep_secret, named_values

if TYPE_CHECKING:
    from evalkit.servers.serving.upstream import Connect
    from evalkit.support.components import Component
    from evalkit.variants.variant import Variant

_OF_THE_BACKEND = ("set_env", "args", "url", "ref", "command")  # settings that may point to a test backend


class _Served(NamedTuple):
    variant: "Variant"
    connect: "Connect"
    keeps: Callable[[str], bool] = lambda tool: True


def serve_command(arguments: list[str]) -> int:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, command = _parser().parse_intermixed_args(arguments[:end]), arguments[end + 1 :]
    _refuse_unused(options, command)

    import anyio

    from evalkit.servers.serving.proxy import serve

    with redirect_stdout(sys.stderr):  # a function's file may print as it is imported
        variant, connect, keeps = _from_file(options, command) if options.variant_file else _from_settings(options)
    if variant.files or not all(axis.can_be_served for axis, _ in variant.levels):
        _warn("a server cannot give a client `system`, `files` or `skills`. Install those yourself.")

    def is_offered(tool: str) -> bool:
        return keeps(tool) and tool not in options.exclude and (not options.include or tool in options.include)

    anyio.run(serve, connect, variant, is_offered, _warn)
    return 0


def _parser() -> ArgumentParser:
    parser = settings_parser("serve", stored=True)
    parser.usage = (
        "evalkit serve --variant-file FILE (-- COMMAND [ARGUMENT …] | --url URL)\n       evalkit serve KEY=VALUE …"
    )
    add = parser.add_argument
    add("--variant-file", type=Path, metavar="FILE", help="the presentation, as evalkit export --entry writes it")
    add("--url", help="a Streamable HTTP server. After evalkit login, it is reached with that login")
    add("--header", action="append", default=[], metavar="NAME=VARIABLE", help="also 'NAME=Bearer VARIABLE'")
    add("--cwd", type=Path, metavar="DIR", help="where the command starts (default: here)")
    add("--include", action="append", default=[], metavar="TOOL", help="offer only these of the server's tools")
    add("--exclude", action="append", default=[], metavar="TOOL", help="do not offer this one")
    add("--variant", metavar="LABEL", help="as for evalkit export")
    add("--project", type=Path, metavar="DIR", help="where the settings' paths start (default: here)")
    parser.epilog = "It speaks MCP on standard input and output. The server has no sandbox, and nothing is stored."
    return parser


def _refuse_unused(options: Namespace, command: list[str]) -> None:
    servers = [each for each in (command, options.url, options.settings) if each]
    others = [each for each in options.settings if not each.lstrip("+").startswith("server")]
    problems = {
        "A command or --url needs --variant-file FILE.": (command or options.url) and not options.variant_file,
        "Name the server once: by a command after --, by --url, or by settings.": servers[1:],
        "--header needs --url.": options.header and not options.url,
        "--cwd needs a command after --.": options.cwd and not command,
        "With --variant-file, give only the server.": options.variant_file
        and (others or options.study or options.variant),
    }
    for problem in filter(problems.get, problems):
        raise EvalkitError(problem)


def _warn(text: str) -> None:
    from evalkit.support.terminal import say

    say(f"evalkit serve: {text}", stderr=True)


def _from_file(options: Namespace, command: list[str]) -> _Served:
    from evalkit.variants.variant_file import read_variant

    variant = read_variant(options.variant_file)
    for name, value in named_values(command, os.environ.items(), options.url or ""):
        if holds_secret(name, value):
            keep_secret(value, name)
    if options.url:
        return _Served(variant, _to_url(options.url, options.header))
    if command:
        return _Served(variant, _to_command(command, variant, options.cwd or Path.cwd()))
    if not (options.settings or variant.config):
        raise EvalkitError("Name the server: by a command after --, or by --url URL.")
    return _from_settings(options, variant)


def _to_command(command: list[str], variant: "Variant", cwd: Path) -> "Connect":
    from evalkit.servers.serving.links import plain_child
    from evalkit.support.json_data import to_json

    if not cwd.is_dir():
        raise EvalkitError(f"--cwd: {cwd} is not a folder.")
    if not shutil.which(cwd / command[0] if os.sep in command[0] else command[0]):
        raise EvalkitError(f"Cannot find the program {command[0]!r}. Is it installed, and on PATH?")
    for_console = [word for key, value in variant.config.items() for word in ("-c", f"{key}={to_json(value)}")]
    return partial(plain_child, [*command, *for_console], {}, cwd)


def _to_url(url: str, header_options: list[str]) -> "Connect":
    from evalkit.servers.http import http_streams
    from evalkit.servers.settings import OAuthSettings

    if not url.startswith(("http://", "https://")):
        raise EvalkitError("--url must start with http:// or https://.")
    headers = {}
    for header, _, source in (option.partition("=") for option in header_options):
        scheme, space, variable = source.rpartition(" ")
        if variable not in os.environ:  # the error omits the name, which may be the secret itself
            raise EvalkitError(f"--header {header}=VARIABLE names an environment variable that is not set.")
        headers[header] = scheme + space + keep_secret(os.environ[variable].strip(), header)
    return partial(http_streams, url, headers, OAuthSettings(), outlives_faults=True)


def _from_settings(options: Namespace, from_file: "Variant | None" = None) -> _Served:
    from dataclasses import replace

    from evalkit.privacy import Privacy
    from evalkit.servers.choose import server_for

    component, variant, folder = _of_study(options) or _of_command_line(options)
    if from_file:
        variant = replace(from_file, config=variant.config and variant.config | from_file.config)
    server = server_for(component, variant, Privacy(), folder)
    server.transport(folder)  # so that a kind of server which cannot be served says so now
    return _Served(variant, partial(server.transport, folder), partial(server.keeps, ""))


def _of_study(options: Namespace) -> tuple["Component", "Variant", Path] | None:
    from evalkit.cli.export import chosen_variant
    from evalkit.variants.variant_file import refuse_redacted

    if not (results := stored_study(options)):
        return None
    shown = chosen_variant(options.variant, shown_variants(options, results), results)
    for key in filter(shown.server.options.get, _OF_THE_BACKEND):
        raise EvalkitError(
            f"The study ran with server.{key}, which may lead to a test backend. To serve this variant over your "
            f"own server, make a new entry: evalkit export --study {results.studies[0]} --entry"
        )
    refuse_redacted(shown.variant)
    return shown.server, shown.variant, options.project or shown.folder


def _of_command_line(options: Namespace) -> tuple["Component", "Variant", Path]:
    from evalkit.config.sweep import COMMAND_SETTINGS, compose
    from evalkit.study.plan import variants_of

    folder = (options.project or Path.cwd()).absolute()
    spec = compose(options.settings, folder, takes=COMMAND_SETTINGS).spec
    variants = {each.name: (arm.server, each) for arm, each in zip(spec.arms, variants_of(spec), strict=True)}
    label = options.variant or (next(iter(variants)) if len(variants) == 1 else "")
    return *named(label, variants, "--variant"), folder
