import json

import pytest

from evalkit.tasks import load_tasks
from tests.support.model_servers import ModelServer, Say
from tests.support.pages import follow

pytestmark = pytest.mark.suite


def test_the_page_leads_from_a_diff_to_a_config(cli, project):
    checks = {task.prompt: task.checks[0] for task in load_tasks(["core"])}

    def knows_the_answers(request):
        check = checks[request.prompt]
        return Say(f"ANSWER: {check.number or check.equals}", tokens=(len(json.dumps(request.body)) // 4, 0, 20))

    with ModelServer("anthropic", knows_the_answers) as model:
        stand_in = [*model.settings[2:], "model.prices.input=1", "model.prices.output=5"]
        follow("tune-console.md", cli, {"model.name=NAME": stand_in})
    assert "One complete Python cell" in (project / "console.yaml").read_text()
