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
    return {"id": f"{task.id}/{number}", "prompt": task.prompt, "files": [files], "check": checks, "scripts": [steps]}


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
