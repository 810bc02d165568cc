"""The GitHub Actions workflow that docs/ci.md offers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from evalkit.support.paths import SHIPPED
from tests.support.model_servers import KEY, MODEL, ModelServer, answer_with_last_result, call, script

WORKFLOW = SHIPPED / "docs/evalkit-workflow.yml"
STEPS = {step["name"]: step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"] if "run" in step}
SERVER = '''
from mcp.server import MCPServer

server = MCPServer("desk")


@server.tool()
def count() -> str:
    """Count the tickets."""
    return "7"


server.run()
'''


def test_the_page_shows_the_workflow_and_no_outside_text_enters_a_command():
    assert f"```yaml\n{WORKFLOW.read_text()}```" in (SHIPPED / "docs/ci.md").read_text()
    assert not [name for name, step in STEPS.items() if "${{" in step["run"]]


@pytest.mark.public_servers
def test_actionlint_accepts_it():
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.suite
def test_its_steps_fail_a_pull_request_that_breaks_the_server(project, write_tasks, tmp_path):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "ANTHROPIC_API_KEY": KEY,
        "MODEL": MODEL,
    }

    def shell(commands, status=0):
        done = subprocess.run(["bash", "-ec", commands], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr

    (project / "desk.py").write_text(SERVER)
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"desk": {"command": "python", "args": ["desk.py"]}}}))
    write_tasks(*({"id": name, "prompt": "How many?", "check": {"number": 7}} for name in "abc"), name="evals/t.yaml")
    shell("""
        git init -qb main; git config user.name t; git config user.email t@example.com
        git add .; git commit -qm First
        git switch -qc change; sed -i s/7/8/ desk.py; git commit -qam Second
        git switch -q --detach main; git merge -q --no-ff -m Merge change
    """)
    shell(STEPS["Name the two revisions"]["run"])
    with ModelServer("anthropic", script(call("count"), answer_with_last_result)) as server:
        prices = "model.prices.input=1 model.prices.output=1"
        shell(f"{STEPS['Run the trials']['run']} model.base_url={server.base_url} {prices}")
    shell(STEPS["Gate"]["run"], status=1)
    summary = (tmp_path / "summary.md").read_text()
    assert "pull-request" in summary and "worse" in summary
    shell(STEPS["Write the report"]["run"])
    assert "pull-request" in (project / "evalkit-report.html").read_text()
