import json

import pytest
import yaml

from evalkit.tasks import Evidence, load_tasks
from tests.tasks.grading import grade_reply


@pytest.fixture
def load(tmp_path):
    """Loads a task file with the given text."""

    def load(text, **options):
        (tmp_path / "tasks.yaml").write_text(text, encoding="utf-8")
        return load_tasks([str(tmp_path / "tasks.yaml")], **options)

    return load


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def judge(load, workspace):
    """The grade of a check, given as YAML or as data."""

    def judge(check, answer="", calls=()):
        written = check if isinstance(check, str) else yaml.safe_dump(check, default_flow_style=True)
        (task,) = load(f"id: t\nprompt: p\ncheck: {written}")
        return task.judge(Evidence(answer, list(calls), workspace))

    return judge


@pytest.fixture
def graded(load, workspace):
    """A model's final message, graded as in a study."""

    def graded(check, message="", calls=(), judge=None, **trial):
        (task,) = load(f"id: t\nprompt: p\ncheck: {check if isinstance(check, str) else json.dumps(check)}")
        return grade_reply(task, message, workspace, calls, judge, **trial)

    return graded
