"""docs/your-server.md, command by command, with stand-ins for the writer and the agent."""

import json
import re
import shutil

import pytest

from evalkit.support.paths import PACKAGE
from tests.support.drafts import REQUESTS, as_writer, writes_requests
from tests.support.model_servers import ModelServer, Say, call
from tests.support.pages import blocks, follow

pytestmark = pytest.mark.suite

PAGE = "your-server.md"


def agent(request):
    """It takes close for purge, unless the description of purge says "Delete"."""
    for tool, prompts in REQUESTS.items():
        for prompt in prompts:
            if tool and (found := re.fullmatch(re.escape(prompt).replace(r"\{\}", r"(\d+)"), request.prompt)):
                is_confused = tool == "purge" and "Delete" not in json.dumps(request.tools)
                return call("close" if is_confused else tool, id=int(found[1]))
    return Say("You are welcome.")


def policy(request):
    return agent(request) if request.tools else writes_requests(request)


def test_the_page_leads_from_a_config_to_confused_tools_and_a_verdict(cli, project):
    shutil.copy(PACKAGE / "servers/helpdesk.py", project / "desk.py")
    (project / ".mcp.json").write_text(blocks(PAGE, "json")[0])

    def reword_in_time(command):
        if "repeats=" in command:
            (project / "conf/variant/mine.yaml").write_text(blocks(PAGE, "yaml")[0])

    with ModelServer("anthropic", policy) as model:
        prices = ["prices.input=1", "prices.output=5"]
        stand_ins = {
            "model.name=NAME": [*model.settings[2:], *(f"model.{price}" for price in prices)],
            "writer.name=NAME": [*as_writer(model)[1:], *(f"writer.{price}" for price in prices)],
        }
        printed = follow(PAGE, cli, stand_ins, reword_in_time)
    assert "Ship mine" in printed
