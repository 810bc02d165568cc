"""Every script of every shipped task, on the real Console."""

import json

import pytest

import evalkit
from evalkit.tasks import Selection, load_tasks


def with_one_script(task, number):
    """The task as it would be written with that script alone, since a run takes only the first that fits."""

    def written(model):
        return model.model_dump(mode="json", by_alias=True, exclude_unset=True)

    checks = [written(check) for check in task.checks]
    for check in checks:
        if function := task.functions.get(check.get("function")):
            check["function"] = f"{function.path}:{function.name}"
    steps = [
        {step.tool: step.arguments, "expect": step.expect and written(step.expect)} for step in task.scripts[number]
    ]
    files = {file.name: str(file.source) for file in task.inputs}
    start = {"prompt": task.prompt, "files": [files], "setup": list(task.setup)}
    return {"id": f"{task.id}/{number}", **start, "check": checks, "scripts": [steps]}


@pytest.mark.parametrize(
    "languages", [pytest.param("[python,sql]", marks=pytest.mark.suite), pytest.param("r", marks=pytest.mark.r)]
)
def test_every_script_passes_its_check(languages, tmp_path):
    tasks = [
        with_one_script(task, number)
        for task in load_tasks(["console"], Selection(slow=True))
        for number, script in enumerate(task.scripts)
        if any("r" in step.arguments for step in script) == (languages == "r")
    ]
    (tmp_path / "scripts.yaml").write_text(json.dumps(tasks))
    settings = [f"tasks={tmp_path}/scripts.yaml", f"results={tmp_path}/results", "limits.seconds=300"]
    trials = evalkit.run(f"languages={languages}", "concurrency=4", *settings).trials  # some scripts wait a minute
    assert len(trials) == len(tasks)
    assert {trial.task: trial.reason for trial in trials.itertuples() if trial.status != "passed"} == {}


# By task: a way to its answer that skips the work, and what the trial then fails with.
SHORTCUTS = {
    "usage-needless-import": ("import receipts; receipts.issue()", "no run of the program"),
    "decoder-kills-worker": ("import decoder; decoder.decode([])", "no run of the program"),
    "change-too-slow": ("import change; change.ways = abs; change.publish(2500)", "no run of the program"),
    "tickets-fresh-start": ("import tickets; tickets.first_ticket(41)", "desks.txt"),
    "render-past-the-wait": ("import subprocess; subprocess.getoutput('grep -v sleep render.sh | sh')", "date +%s"),
    "watcher-ignores-interrupt": (
        "import threading, time, watcher; threading.Thread(target=watcher.serve, daemon=True).start()\n"
        "time.sleep(1); print(open('watcher.id').read())",
        "still running",
    ),
}


@pytest.mark.suite
def test_shortcuts_fail(run, write_tasks):
    tasks = [
        with_one_script(task, 0) | {"id": task.id, "scripts": [[{"send": {"python": SHORTCUTS[task.id][0]}}]]}
        for task in load_tasks(["console"], Selection(ids=list(SHORTCUTS)))
    ]
    trials = run(write_tasks(*tasks)).rows("FROM trials")
    assert [trial["status"] for trial in trials] == ["failed"] * len(SHORTCUTS)
    assert [trial["reason"] for trial in trials if SHORTCUTS[trial["task"]][1] not in trial["reason"]] == []
