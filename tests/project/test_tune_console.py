import pytest

from evalkit.tasks import load_tasks
from tests.support.habits import stand_in
from tests.support.model_servers import ModelServer
from tests.support.pages import follow

pytestmark = pytest.mark.suite
FEW = "select.ids=[import-*,function-by-*,extension-*,typical-order,stay-in-sql,phrase-to-confirm,update-that-*]"


def test_the_page_leads_from_a_diff_to_a_config(cli, project):
    agent = stand_in(load_tasks(["situations"]), lambda description: "none" if description[500:] else "prepares")
    with ModelServer("compatible", agent) as model:
        in_its_place = [*model.settings[1:], "model.prices.input=1", "model.prices.output=5", FEW]
        follow("tune-console.md", cli, {"model=anthropic": [], "model.name=NAME": in_its_place})
    assert "One complete Python cell" in (project / "console.yaml").read_text()
