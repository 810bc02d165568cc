"""`evalkit lint KEY=VALUE …`."""

from evalkit.cli.presentations import observed_variants, settings_parser


def main(arguments: list[str]) -> int:
    parser = settings_parser("lint")
    parser.epilog = "Exits with 1 when there are findings."
    variants = observed_variants(parser.parse_intermixed_args(arguments).settings)

    from evalkit.terminal import say
    from evalkit.variants.lint import lint

    findings = lint(variants)
    say("\n".join(findings) or f"No findings in {', '.join(variant.label for variant in variants)}.")
    return 1 if findings else 0
