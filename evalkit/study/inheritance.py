"""What a run takes over from its study's earlier runs."""

from collections.abc import Sequence

from evalkit.errors import EvalkitError
from evalkit.json_data import Json
from evalkit.study.earlier import EarlierRun
from evalkit.study.spec import OPERATIONAL, StudySpec


def is_same_request(one: StudySpec, other: StudySpec) -> bool:
    ignored = {*OPERATIONAL, "repeats", "command", "folder"}
    return one.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)


def paired_with(spec: StudySpec, source: EarlierRun, last: EarlierRun) -> tuple[StudySpec, Json]:
    """The spec with the source's tasks, repeats, limits and client where it gives none; and what it took.

    So a new variant pairs with the old ones. The budget and the judge are the study's, so they come from the last run.
    """
    keys = {"repeats", "stop", "margin", "limits"}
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
    """The last run, after those earlier ones that planned an unfinished trial which no later one planned too."""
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
