"""The variants that a command is about: from its settings, or from a stored study."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError, suggest
from evalkit.support.paths import SHIPPED
from evalkit.support.terminal import say

if TYPE_CHECKING:
    from evalkit.store.results import Results
    from evalkit.study.spec import StudySpec
    from evalkit.support.components import Component
    from evalkit.support.json_data import Json
    from evalkit.tasks import Task
    from evalkit.trial.arm import Subject
    from evalkit.variants.presentation import Presentation
    from evalkit.variants.variant import Variant

T = TypeVar("T")


@dataclass
class Shown:
    """A variant with its presentation."""

    label: str
    variant: "Variant"
    advertised: "Presentation"
    presentation: "Presentation"
    server: "Component"
    folder: Path  # the project's
    chose_languages: bool  # the user chose them, rather than taking evalkit's default
    example: Callable[[], "Json | None"]  # finds one result that it changes: `tool`, `output` and `given`

    def as_it_comes(self) -> "Presentation":
        """The server's presentation without the variant.

        Console is started again, since it applies the texts itself.
        """
        if not self.variant.config:
            return self.advertised
        from evalkit.study.spec import StudySpec

        options = {key: value for key, value in self.server.options.items() if key != "defaults"}
        arm = {"server": self.server.model_copy(update={"options": options})}
        return _observed(StudySpec.validated({"arms": [arm], "folder": self.folder}), [])[0].presentation


def settings_parser(command: str, *, stored: bool = False) -> ArgumentParser:
    parser = command_parser(command)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for a run; see evalkit --help")
    parser.add_argument("-m", "--multirun", action="store_true", help="optional: commas always sweep")
    if stored:
        parser.add_argument("--study", metavar="NAME", help="take the variants from this study, in place of settings")
        parser.add_argument("--results", default="results", metavar="DIR", help="its store (default: results)")
    return parser


def stored_study(options: Namespace) -> "Results | None":
    """The study that `--study NAME` or `study=NAME` names, or None."""
    given = {setting.partition("=")[0].lstrip("+"): setting.partition("=")[2] for setting in options.settings}
    if not (name := options.study or given.get("study")):
        return None
    for key in given.keys() - {"study", "results"}:
        raise EvalkitError(f"A study's variants are taken as they were stored, so {key} has no effect. Leave it out.")
    from evalkit.store.results import load

    return load(given.get("results", options.results), name)


def shown_variants(options: Namespace, results: "Results | None") -> dict[str, Shown]:
    """The variants by label, the baseline first."""
    return {each.label: each for each in (_stored(results) if results else _live(options.settings))}


def plain_name(shown: Shown) -> str:
    """The label for `as_it_comes`. For Console it is evalkit's default, since Console's own also has R."""
    return "evalkit's default" if shown.variant.config else "as it comes"


def named(label: str, variants: dict[str, T], option: str) -> T:
    if label not in variants:
        raise EvalkitError(f"Name one variant with {option} LABEL. {suggest(label, variants)}")
    return variants[label]


def observed_variants(settings: list[str]) -> list["Subject"]:
    """The settings' variants with their presentations. Each server is started for its handshake only."""
    spec, tasks = _spec_and_tasks(settings)
    return _observed(spec, tasks)


def _spec_and_tasks(settings: list[str]) -> tuple["StudySpec", list["Task"]]:
    from evalkit.config.sweep import COMMAND_SETTINGS, compose
    from evalkit.study.workload import load_workload

    sweep = compose(settings, takes=COMMAND_SETTINGS)  # an experiment for `optimize` can be exported too
    if sweep.study:
        raise EvalkitError("This command takes settings, not a stored study. Leave study out.")
    # The tasks are loaded because a server may need their files to start.
    return sweep.spec, load_workload(sweep.spec, Path(sweep.results)).tasks if sweep.spec.tasks else []


def _observed(spec: "StudySpec", tasks: list["Task"]) -> list["Subject"]:
    from evalkit.privacy import Privacy
    from evalkit.study.plan import make_subjects
    from evalkit.study.preflight import observe
    from evalkit.support.background import run_async

    answers = [path for task in tasks for path in task.private_paths()]
    subjects = list(dict.fromkeys(make_subjects(spec, Privacy.of(answers, spec.folder))))
    run_async(partial(observe, subjects, spec.limits, tasks, spec.folder))
    return subjects


def _live(settings: list[str]) -> list[Shown]:
    from evalkit.study.preflight import changed_result, tasks_to_try
    from evalkit.study.turns import backend_notes
    from evalkit.support.background import run_async

    spec, tasks = _spec_and_tasks(settings)

    def example(subject: "Subject") -> "Json | None":
        for note in backend_notes([subject], tasks_to_try(tasks)):
            say(f"Note: scripts run to find a changed result, and {note}", stderr=True)
        return run_async(partial(changed_result, subject, tasks, spec.limits, spec.folder))

    return [
        Shown(
            each.label,
            each.variant,
            each.advertised,
            each.presentation,
            each.spec.server,
            spec.folder,
            bool(each.spec.languages or (each.spec.variant and each.spec.variant.languages)),
            partial(example, each),
        )
        for each in _observed(spec, tasks)
    ]


def _stored(results: "Results") -> list[Shown]:
    from evalkit.analysis.details import changed_results
    from evalkit.study.earlier import EarlierRun
    from evalkit.support.components import Component
    from evalkit.variants.presentation import Presentation
    from evalkit.variants.variant import Variant

    def example(label: str) -> "Json | None":
        return changed_results(results).get(label)

    if not (runs := results.rows("FROM runs ORDER BY started_at")):
        raise EvalkitError(f"Study {results.studies[0]} has lost its settings.")
    found, folder = [], EarlierRun(runs[-1], results.root).folder
    for row in results.rows("FROM variants ORDER BY variant != ?, created_at", [runs[-1]["baseline"]]):
        config = json.loads(row["config"])
        kind = config["server"].pop("kind")
        is_own = not (SHIPPED / "conf" / "server" / f"{kind}.yaml").exists()
        server = Component(name=kind, target=kind) if is_own else Component.written("server", kind)
        found.append(
            Shown(
                row["variant"],
                Variant.stored(row),
                Presentation.from_json(row["advertised"]),
                Presentation.from_json(row["presentation"]),
                server.model_copy(update={"options": config["server"]}),
                folder,
                bool(config["languages"] or (config["variant"] or {}).get("languages")),
                partial(example, row["variant"]),
            )
        )
    return found
