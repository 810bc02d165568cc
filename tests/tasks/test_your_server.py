"""docs/your-server.md, command by command, with stand-ins for the writer and the agent."""

import json
import re
import shlex
import shutil

import pytest

from evalkit.paths import PACKAGE, SHIPPED
from tests.support.drafts import REQUESTS, as_writer, writes_requests
from tests.support.model_servers import ModelServer, Say, call

pytestmark = pytest.mark.suite

PAGE = (SHIPPED / "docs/your-server.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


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
    (project / ".mcp.json").write_text(blocks("json")[0])
    printed = ""
    with ModelServer("anthropic", policy) as model:
        prices = ["prices.input=1", "prices.output=5"]
        stand_ins = {
            "model.name=NAME": [*model.settings[2:], *(f"model.{price}" for price in prices)],
            "writer.name=NAME": [*as_writer(model)[1:], *(f"writer.{price}" for price in prices)],
        }
        for command in "".join(blocks("sh")).replace("\\\n", "").splitlines():
            if "repeats=" in command:
                (project / "conf/variant/mine.yaml").write_text(blocks("yaml")[0])
            _, *words = shlex.split(command, comments=True)
            status, output = cli(*(each for word in words for each in stand_ins.get(word, [word])))
            assert status == 0, output
            printed += output
    print(printed)
    for line in "".join(blocks("text")).splitlines():
        assert line in printed
    assert "mine: better" in printed
