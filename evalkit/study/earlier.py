"""An earlier run of a study, as the store has it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.drivers.model.settings import ClientSettings
from evalkit.errors import EvalkitError
from evalkit.study.spec import OPERATIONAL, StudySettings, StudySpec
from evalkit.support.json_data import Json
from evalkit.support.paths import SHIPPED, user_path
from evalkit.tasks.loading import suites

_PAIRING = ("repeats", "stop", "margin", "recheck", "limits")


@dataclass
class EarlierRun:
    row: Mapping[str, Any]  # of the table `runs`
    root: Path

    def __post_init__(self) -> None:
        from evalkit.store.schema import IMPORTED  # it imports PyArrow, which checking the settings does not need

        if any(arm["driver"] == IMPORTED for arm in self.row["arms"] or ()):
            raise EvalkitError(
                f"Study {self.row['study']} was imported, so evalkit has neither its tasks nor its server. "
                "To add runs or change outcomes, edit the table and import it under a new --study."
            )

    @cached_property
    def spec(self) -> StudySpec:
        return StudySpec.model_validate_json(self.row["spec"]).replace(folder=self.folder)

    @cached_property
    def folder(self) -> Path:
        from evalkit.store.sources import project_of  # slow to import

        return project_of(self.row, self.root)

    @property
    def settings(self) -> StudySettings:
        """The settings that a later run takes over from this one."""
        keys = {*_PAIRING, "tasks", "select", "data", "budget_usd", "judge"}
        return StudySettings.model_validate({key: value for key, value in self._config.items() if key in keys})

    def settings_seen_from(self, folder: Path) -> StudySettings:
        """The same settings, with `tasks` and `data` rewritten to name the same files from another folder."""
        settings = self.settings
        if folder == self.folder:
            return settings
        named = suites(self.folder)
        tasks = [str(named.get(source) or self.folder / user_path(source)) for source in settings.tasks or ["core"]]
        shipped = {str(path): name for name, path in suites(folder).items() if path.is_relative_to(SHIPPED)}
        data = settings.data and str(self.folder / user_path(settings.data))
        return settings.model_copy(update={"tasks": [shipped.get(path, path) for path in tasks], "data": data})

    def client_seen_from(self, folder: Path) -> ClientSettings:
        client = ClientSettings.model_validate(self._config["client"])
        if folder != self.folder and isinstance(client.decoys, str):
            return client.model_copy(update={"decoys": str(self.folder / user_path(client.decoys))})
        return client

    @cached_property
    def _config(self) -> Json:
        config: Json = json.loads(self.row["config"])
        return config


def is_same_request(one: StudySpec, other: StudySpec) -> bool:
    ignored = {*OPERATIONAL, "repeats", "command", "folder"}
    return one.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)


def paired_with(spec: StudySpec, source: EarlierRun, last: EarlierRun) -> tuple[StudySpec, Json]:
    """Fill in the settings that `spec` leaves out, so that a new variant pairs with the old ones.

    Tasks, repeats, limits and client come from `source`, and the budget and the judge from `last`. Returns the new spec
    and the settings that were taken over.
    """
    keys = set(_PAIRING)
    if not spec.tasks and not spec.replay.model_fields_set:
        keys |= {"tasks", "select", "data"}
    earlier = source.settings_seen_from(spec.folder)
    taken = earlier.model_dump(include=keys - spec.model_fields_set, exclude_defaults=True)
    taken |= last.settings.model_dump(include={"budget_usd", "judge"} - spec.model_fields_set, exclude_defaults=True)
    paired = spec.replace(**taken)

    client = source.client_seen_from(spec.folder)
    is_open = all(arm.driver_takes("client", spec.folder) and "client" not in arm.model_fields_set for arm in spec.arms)
    if is_open and (chosen := client.model_dump(exclude_defaults=True)):
        paired = paired.replace(arms=[arm.model_copy(update={"client": client}) for arm in spec.arms])
        taken["client"] = chosen
    return paired, taken


def refuse_other_changes(changes: Json) -> None:
    for key in changes.keys() - {*OPERATIONAL, "repeats", "command"}:
        raise EvalkitError(f"A resume cannot change {key}. Add a spec to the study instead.")


def with_work_left(runs: Sequence[EarlierRun], repeats: int | None) -> list[EarlierRun]:
    """The runs to resume, oldest first: the last one, and any earlier one with unfinished trials of its own."""
    from evalkit.store.results import load

    left = load(runs[-1].root, runs[-1].row["study"]).rows(f"""
        SELECT {{'variant': variant, 'driver': driver, 'model': model, 'client': client}} AS arm, task, repeat
        FROM (FROM unfinished UNION ALL BY NAME SELECT *, repeats AS repeat FROM planned WHERE repeats < {repeats or 0})
    """)
    chosen: list[EarlierRun] = []
    for run in reversed(runs):
        arms, tasks, most = run.row["arms"], set(run.row["tasks"]), repeats or run.row["repeats"]
        others = [row for row in left if not (row["arm"] in arms and row["task"] in tasks and row["repeat"] < most)]
        is_new = all(run.row["run_id"] != other.row["run_id"] for other in chosen)  # a run has a row for each round
        if is_new and (not chosen or len(others) < len(left)):
            chosen.insert(0, run)
        left = others
    return chosen
