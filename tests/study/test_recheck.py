"""Before a Ship, tasks that seem broken run again on both sides."""

import shlex
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.blame import Event, Incident
from evalkit.drivers.base import Answer
from tests.support.quick import QUICK, Obedient
from tests.support.trials import column

TASKS, REPEATS = 14, 3
PLANNED, RECHECKED = 2 * TASKS * REPEATS, 2 * RECHECK_TRIALS


class Unlucky(Obedient):
    """Only the instructions "new" pass the tasks from 6 on. With them, task 0 fails in the planned trials alone."""

    async def drive(self, trial):
        async with trial.meter.request(0.01) as bill:
            trial.usage.turns = 1
            trial.usage.cost_usd = bill.usd = 0.01
        if trial.repeat < 0 and Path("outage").exists():
            raise Incident(Event.PROVIDER_FAULT, "HTTP 500")
        number, is_new = int(trial.task.id), trial.session.presentation.instructions == "new"
        passes = number > 0 or trial.repeat < 0 if is_new else number < 6
        if not passes:
            await trial.session.call("mistake", {})
        return Answer("")


def tasks(check):
    return [{"id": str(n), "prompt": f"Task {n}.", "check": check} for n in range(TASKS)]


@pytest.fixture
def study(project, write_tasks):
    for text in ("old", "new", "same"):
        (project / f"{text}.md").write_text(text)
    return (
        write_tasks(*tasks({"first_call": "none"})),
        QUICK[0],
        f"driver._target_={__name__}.Unlucky",
        f"repeats={REPEATS}",
        "study=s",
    )


SWEEP = "instructions=old.md,new.md"


def rechecked(results=None):
    query = """SELECT variant, task, list(repeat ORDER BY repeat DESC) AS repeats FROM trials
               WHERE recheck AND status != 'error' GROUP BY ALL"""
    return {(row["variant"], row["task"]): row["repeats"] for row in (results or evalkit.load(study="s")).rows(query)}


BOTH_SIDES = {(f"instructions={text}.md", "0"): [-n for n in range(1, RECHECK_TRIALS + 1)] for text in ("old", "new")}


@pytest.mark.suite
def test_a_task_that_seems_broken_runs_again_once_and_apart_from_the_plan(cli, study):
    status, said = cli(*study, SWEEP)
    assert (status, rechecked()) == (0, BOTH_SIDES), said
    assert "at most 144 more trials" in " ".join(said.split())
    assert said.count("Rechecking the tasks that seem broken") == 1
    results = evalkit.load()
    assert (results.decision.action, set(results.trials.look), results.rows("FROM unfinished")) == ("ship", {1}, [])
    assert f"{PLANNED} of {PLANNED} planned trials have finished; {RECHECKED} more" in cli("status", "--study=s")[1]
    assert "recheck 1)" in cli("show", "0", "--list")[1]

    assert cli("study=s", f"repeats={REPEATS + 1}")[0] == 0
    assert (len(evalkit.load().attempts), rechecked()) == (PLANNED + 2 * TASKS + RECHECKED, BOTH_SIDES)


@pytest.mark.suite
def test_a_recheck_that_the_budget_cuts_short_names_a_command_that_finishes_it(cli, study):
    status, said = cli(*study, SWEEP, "budget_usd=0.885")
    assert (status, "Trials left to finish the recheck: 8" in said) == (1, True), said
    status, said = cli(*shlex.split(said.splitlines()[-1])[1:])
    assert (status, rechecked(), len(evalkit.load().attempts)) == (0, BOTH_SIDES, PLANNED + RECHECKED), said


@pytest.mark.suite
def test_errors_in_a_recheck_are_tried_once_a_run(cli, study, project):
    (project / "outage").touch()
    status, said = cli(*study, SWEEP)
    assert (status, said.splitlines()[-1].endswith("study=s"), len(evalkit.load().attempts)) == (1, True, PLANNED + 12)
    (project / "outage").unlink()
    assert (cli("study=s")[0], rechecked()) == (0, BOTH_SIDES)


@pytest.mark.suite
def test_a_later_command_rechecks_the_variants_of_an_earlier_run(cli, study, write_tasks):
    write_tasks(*tasks({"max_calls": 0}))  # so that servers start
    assert (cli(*study, SWEEP, "recheck=false")[0], rechecked()) == (0, {})
    assert (cli(*study, "instructions=same.md")[0], rechecked()) == (0, {})
    assert (cli("study=s", "recheck=true")[0], rechecked()) == (0, BOTH_SIDES)
    results = evalkit.load()
    assert set(results.trials.run_id) == set(column(results, "run_id", "runs", "1"))


@pytest.mark.suite
def test_a_variant_that_can_no_longer_be_run_is_named(cli, study, project):
    cli(*study, SWEEP, "recheck=false")
    cli(*study, "instructions=same.md")
    (project / "new.md").unlink()
    status, said = cli("study=s", "recheck=true")
    assert (status, "instructions=new.md cannot be rechecked" in said, rechecked()) == (1, True, {}), said


@pytest.mark.suite
def test_a_recheck_is_split_into_jobs_as_other_trials_are(study):
    class InTurn:
        def launch(self, work):
            jobs.append([job() for job in work.split()])
            return []

    jobs, own = [], evalkit.Study("s")
    own.add(evalkit.spec(*study[:-1], SWEEP).replace(jobs=2))
    assert (own.run(InTurn()).unfinished, jobs, rechecked()) == (0, [[None, None], [None]], BOTH_SIDES)


@pytest.mark.suite
def test_rechecks_survive_a_merge_and_a_regrade_and_are_never_reused(cli, study, project, write_tasks):
    cli(*study, SWEEP)
    cli(*study, SWEEP, "results=other")
    assert cli("merge", "other")[0] == 0
    twice = {side: [-n for n in range(1, 2 * RECHECK_TRIALS + 1)] for side in BOTH_SIDES}
    assert (rechecked(), evalkit.load().trials.repeat.max()) == (twice, 2 * REPEATS - 1)

    shutil.rmtree(project / "other")
    cli(*study[:3], "instructions=old.md", "repeats=20", "reuse=true", "study=later")
    later = evalkit.load(study="later").trials
    assert (set(later.dropna(subset="reused_from").groupby("task").size()), later.recheck.any()) == ({6}, False)

    write_tasks(*tasks({"first_call": "another"}))
    cli("regrade", "--study=s")
    assert (rechecked(), set(evalkit.load(study="s").trials.query("recheck").status)) == (twice, {"failed"})
