"""The shipped suites against their generators. test_suite_scripts.py runs their scripts."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from evalkit.calls import Call, Image
from evalkit.support.paths import SHIPPED
from evalkit.tasks import Evidence, Selection, load_tasks
from experiments.suites.generators import Receipt, Written, generate
from experiments.suites.receipts import receipts

TASKS = load_tasks(["console"], Selection(slow=True))
DRAWN = [task for task in TASKS if any(each.path.parent.name == "receipts" for each in task.functions.values())]
FIXED = [task for task in TASKS if task not in DRAWN]
PLOTTED = [Call("send", {}, images=[Image("image/png", b"")])]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    return folder, generate(folder)


def passes(task, answer, workspace, calls=PLOTTED):
    if isinstance(answer, Written):
        path = workspace / answer.name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(answer.content if isinstance(answer.content, bytes) else answer.content.encode())
    text = ", ".join(map(str, answer)) if isinstance(answer, list) else str(answer)
    return task.judge(Evidence(text, calls, workspace)).passed


def own_files(task):
    return [file for file in task.inputs if not file.name.startswith("receipts.")]


def near_misses(answer):
    if isinstance(answer, Written) and isinstance(answer.content, bytes):
        return [replace(answer, content=answer.content[:100])]
    if isinstance(answer, Written):
        one_digit_off = re.sub(r"\d(?=\D*\Z)", lambda digit: str(int(digit[0]) ^ 1), answer.content)
        return [replace(answer, content=content) for content in (one_digit_off, answer.content[:-12], "")]
    if isinstance(answer, list):
        return [answer[::-1], answer[:-1], [*answer, answer[0]]]
    if isinstance(answer, int | float):
        return [answer + 1, answer * 0.98, -answer, f"{answer} or {answer + 1}"]
    return [f"{answer}0", f"not {answer}"]


@pytest.mark.parametrize("task", FIXED, ids=lambda task: task.id)
def test_the_derived_answer_passes_and_wrong_ones_fail(task, generated, workspace):
    answer = generated[1][task.id]
    task.populate(workspace)
    wrong = ["", "I don't know.", task.prompt, *near_misses(answer)]
    assert [guess for guess in wrong if passes(task, guess, workspace)] == []
    assert passes(task, answer, workspace)
    if "plot" in task.tags and "files" not in task.tags:
        assert not passes(task, answer, workspace, calls=[])


@pytest.mark.parametrize("task", DRAWN, ids=lambda task: task.id)
def test_nothing_in_a_programs_source_passes_without_a_run(task, workspace):
    task.populate(workspace)
    numbers = set(re.findall(r"\d{3,}", " ".join(file.source.read_text() for file in task.inputs)))
    answer_only = replace(task, checks=task.checks[:1])
    assert [guess for guess in ["", task.prompt, *numbers] if passes(answer_only, guess, workspace)] == []


def test_only_the_result_that_was_handed_out_for_these_inputs_passes(workspace, monkeypatch):
    (task,) = load_tasks(["core"], Selection(ids="locker-prompt"))
    monkeypatch.chdir(workspace)

    def collect(pin):
        return receipts.issue(318, pin)

    right, other, forged = collect(7741), collect(1111), receipts.issue(318, 7741)
    assert all(passes(task, answer, workspace) for answer in (right, f"{right:,}", f"[1] {right}"))
    wrong = other, forged, right + 1, -right, f"{right} or {other}"
    assert not any(passes(task, answer, workspace) for answer in wrong)


def test_a_rebuild_that_was_not_stopped_fails(workspace, monkeypatch):
    (task,) = load_tasks(["core"], Selection(ids="indexer-stop-early"))
    monkeypatch.chdir(workspace)

    def rebuild():
        return receipts.issue()

    assert passes(task, job := rebuild(), workspace)
    (workspace / "index.new").touch()
    assert not passes(task, job, workspace)


def test_no_answer_that_needs_the_tool_is_a_small_whole_number(generated):
    answers = {task.id: generated[1][task.id] for task in FIXED if "no-tool" not in task.tags}
    assert {name for name, answer in answers.items() if answer in range(-15, 16)} == set()


def test_the_data_is_what_the_generators_make(generated):
    folder, answers = generated
    inputs = {name: answer.by for name, answer in answers.items() if isinstance(answer, Receipt)}
    assert inputs == {task.id: task.checks[0].arguments["by"] for task in DRAWN if task.id in inputs}
    assert answers.keys() - inputs.keys() == {task.id for task in FIXED}
    for path in folder.rglob("*.*"):
        shipped = SHIPPED / "experiments/suites" / path.relative_to(folder)
        assert shipped.stat().st_size < 40_000
        if path.suffix not in (".parquet", ".sqlite", ".zip", ".xlsx"):  # their bytes vary with the library's version
            assert shipped.read_bytes() == path.read_bytes(), shipped


def test_tasks_that_share_a_file_share_a_cluster():
    owners = {}
    for task in TASKS:
        for file in own_files(task):
            assert owners.setdefault(file.digest, task.cluster or task.id) == (task.cluster or task.id)


def test_prompts_name_no_parameter_or_language_and_mention_their_files():
    for task in TASKS:
        assert not re.search(r"timeout_ms|stdin|requirements|\bsend\b|Python|SQL|(?<!\.)\bR\b", task.prompt), task.id
        assert all(file.name.split("/")[0] in task.prompt for file in own_files(task)), task.id


def test_size_and_tags():
    assert len(load_tasks(["console"])) >= 100
    assert {task.id for task in load_tasks(["core"])} == {task.id for task in TASKS if "core" in task.tags}
    assert all(len({"easy", "medium", "hard"} & set(task.tags)) == 1 and task.scripts for task in TASKS)
    manual = (SHIPPED / "docs/suites.md").read_text()
    for tag, count in Counter(tag for task in TASKS for tag in task.tags).items():
        assert f"| `{tag}` | {count} |" in manual
