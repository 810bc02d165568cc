"""`evalkit diff KEY=VALUE …`: each variant against the first; a single one against its server as it comes."""

from evalkit.cli.presentations import observed_variants, print_diff, settings_parser


def main(arguments: list[str]) -> int:
    settings = settings_parser("diff").parse_intermixed_args(arguments).settings
    first, *others = observed_variants(settings)
    if not others:
        plain = observed_variants(settings, server_of=first)
        print_diff(("as it comes", first.label), plain[0].presentation, first.presentation)
    for index, other in enumerate(others):
        print("\n" * bool(index), end="")
        print_diff((first.label, other.label), first.presentation, other.presentation)
    return 0
