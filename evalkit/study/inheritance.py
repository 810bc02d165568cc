"""What a command that names an existing study takes over from that study's last run."""

import json
from collections.abc import Sequence
from pathlib import Path

from evalkit.config.arguments import key_of
from evalkit.config.settings import StudySettings
from evalkit.variants.mappings import leaves
from evalkit.variants.presentation import compact

# These say how to go on with a study, not what it is.
_OPERATIONAL = ("study", "results", "repeats", "concurrency", "jobs", "budget_usd", "seed", "baseline", "hydra")


def inherited_arguments(settings: StudySettings, arguments: Sequence[str]) -> list[str]:
    """`study=NAME` alone resumes with all the last settings. A new variant gets the study's tasks, to pair on."""
    root = Path(settings.results).expanduser()
    if not settings.study or not (root / "studies").is_dir():
        return []
    from evalkit.store.layout import check_format
    from evalkit.store.ledger import read_table

    check_format(root)
    if not (runs := read_table(root, settings.study, "runs")):
        return []
    typed = {key_of(argument) for argument in arguments}
    if all(key.replace("/", ".").partition(".")[0] in _OPERATIONAL for key in typed):
        replaced = ("hydra.launcher.",) if "hydra/launcher" in typed else ()
        keyed = ((key_of(argument), argument) for argument in runs[-1]["arguments"])
        return [argument for key, argument in keyed if key not in typed and not key.startswith(replaced)]

    keys = {"repeats", "limits", "budget_usd"}
    keys |= set() if settings.tasks or settings.replay.model_fields_set else {"tasks", "select", "data"}
    stored = json.loads(runs[-1]["config"])
    earlier = StudySettings.model_validate({key: stored[key] for key in keys})
    wanted, given = (each.model_dump(include=keys, exclude_defaults=True) for each in (earlier, settings))
    taken = {key: value for key, value in wanted.items() if key not in given and not _is_typed(key, typed)}
    return [f"{key}={value if isinstance(value, str) else compact(value)}" for key, value in leaves(taken).items()]


def _is_typed(key: str, typed: set[str]) -> bool:
    return any(other.partition(".")[0] == key for other in typed)
