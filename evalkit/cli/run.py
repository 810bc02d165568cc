"""`evalkit KEY=VALUE …`: run a study."""

from evalkit.errors import EvalkitError, suggest

_OPTIONS = ("-m", "--multirun", "--dry-run", "--cfg")


def main(arguments: list[str]) -> int:
    options = [argument for argument in arguments if argument.startswith("-")]
    for option in options:
        if option not in _OPTIONS:
            raise EvalkitError(f"Unknown option {option}. {suggest(option, _OPTIONS)} Settings are written KEY=VALUE.")
    settings = [argument for argument in arguments if argument not in options]
    if "--cfg" in options:
        return _print_settings([setting for setting in settings if setting != "job"])  # Hydra's own is `--cfg job`

    from evalkit.study.background import Signalled
    from evalkit.study.runner import run

    try:
        results = run(*settings, dry_run="--dry-run" in options)
    except Signalled as signalled:
        return 128 + signalled.number
    return 1 if results and results.rows("FROM unfinished LIMIT 1") else 0


def _print_settings(settings: list[str]) -> int:
    import yaml

    from evalkit.config.sweep import compose

    jobs = [job.settings.model_dump(mode="json") for job in compose(settings).jobs]
    print(yaml.safe_dump_all(jobs, sort_keys=False, allow_unicode=True), end="")
    return 0
