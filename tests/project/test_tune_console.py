import re

import pytest

from evalkit.support.paths import SHIPPED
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


def test_its_settings_for_a_description_of_ones_own_are_accepted(cli, project):
    (project / "mine.md").write_text("A REPL of my own.")
    both, mine = re.findall(r"`([^`]*=[^`]*mine\.md)`", (SHIPPED / "docs/tune-console.md").read_text())
    for command in (f"diff {both}", f"+experiment=scorecard {both} --dry-run", f"export {mine} -o console.yaml"):
        status, printed = cli(*command.split())
        assert status == 0, printed
    assert "A REPL of my own." in (project / "console.yaml").read_text()
