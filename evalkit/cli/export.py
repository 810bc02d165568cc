"""`evalkit export KEY=VALUE …`: one variant as a pruned Console config."""

from evalkit.cli.config import add_output_options, write_config
from evalkit.cli.presentations import observed_variants, settings_parser
from evalkit.errors import EvalkitError, suggest


def main(arguments: list[str]) -> int:
    parser = settings_parser("export")
    parser.add_argument("--variant", metavar="LABEL", help="which one, when the settings are a sweep")
    add_output_options(parser)
    options = parser.parse_intermixed_args(arguments)
    subjects = {subject.label: subject for subject in observed_variants(options.settings)}
    label = options.variant or (next(iter(subjects)) if len(subjects) == 1 else "")
    if label not in subjects:
        raise EvalkitError(f"Name one variant with --variant LABEL. {suggest(label, subjects)}")

    from evalkit.servers.console.config import resolve
    from evalkit.servers.console.server import ConsoleServer
    from evalkit.terminal import say
    from evalkit.variants.lint import lint

    subject = subjects[label]
    if not isinstance(server := subject.server, ConsoleServer):
        raise EvalkitError("Only a variant of server=console can be exported as a Console config.")
    if subject.variant.overrides or subject.presentation != subject.advertised:
        raise EvalkitError(
            "`overrides` work in evalkit only, so Console cannot serve this variant. Use `tool` instead."
        )
    write_config(resolve([server.config], "prune", executable=server.executable), options)
    for finding in lint([subject]):
        say(f"Lint: {finding}", stderr=True)
    say("Note: texts that are left generated also describe the sandbox and Python that Console runs with.", stderr=True)
    return 0
