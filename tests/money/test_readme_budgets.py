"""The README's hosted commands, on a server of 25 tools, against stand-ins priced as the largest current models."""

import json
import re
import shlex
from hashlib import sha256

import pytest

import evalkit
from evalkit.support.paths import SHIPPED
from tests.support.drafts import as_writer
from tests.support.model_servers import Say, call
from tests.support.model_servers_billing import BillingServer

pytestmark = pytest.mark.suite


def policy(request):
    if request.tools:
        return call("close_ticket", id=1)
    count, wanted = re.search(r"Write (\d+) requests (.*)", request.prompt).groups()
    tool = next(iter(re.findall(r"[a-z]+_[a-z]+", wanted)), None)
    prompts = (f"See to 7 {sha256(f'{wanted}{number}'.encode()).hexdigest()[:8]}" for number in range(int(count)))
    return Say(json.dumps([{"prompt": each, "tool": tool, "arguments": {"id": 7} if tool else {}} for each in prompts]))


@pytest.mark.parametrize(("provider", "model"), [("anthropic", "claude-fable-5-2"), ("openai", "gpt-6.3-astra")])
def test_they_finish_within_their_budgets(cli, project, provider, model):
    desk = {"command": "python", "args": [str(SHIPPED / "benchmarks/desk_server.py")]}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"desk": desk}}))
    commands = re.search(r"```sh\n(evalkit init --server.*?)```", (SHIPPED / "README.md").read_text(), re.DOTALL)[1]
    with BillingServer(provider, policy, model, 8, 40, output_tokens=400) as server:
        stand_ins = {"writer=anthropic": as_writer(server), "model=anthropic": server.settings[1:]}
        for command in commands.splitlines():
            words = [word for word in shlex.split(command, comments=True)[1:] if not word.endswith("=NAME")]
            server.billed = 0
            status, said = cli(*(each for word in words for each in stand_ins.get(word, [word])))
            print(command, server.billed)
            assert status == 0, said
            assert server.billed <= float(words[-1].partition("budget_usd=")[2] or 0)
    assert len(evalkit.load().trials) >= 100
