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
import humanize  # which evalkit's environment lacks
from mcp.server import MCPServer

server = MCPServer("desk")


@server.tool()
def count() -> str:
    """Count the tickets."""
    return "7"


server.run()
'''
NEW_TOOL = 'server.add_tool(lambda: "3", name="oldest", description="The oldest ticket.")\nserver.run()'
PYPROJECT = """
[project]
name = "desk"
version = "1"
dependencies = ["humanize", "mcp>=2,<3"]
[tool.setuptools]
py-modules = ["desk"]
"""


def test_no_outside_text_enters_a_command():
    assert not [name for name, step in STEPS.items() if "${{" in step["run"]]


@pytest.mark.public_servers
def test_actionlint_accepts_it():
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.install
def test_its_steps_pass_a_new_tool_and_fail_a_broken_one(project, write_tasks, tmp_path):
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
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / ".gitignore").write_text("results\n*.html")
    write_tasks(*({"id": name, "prompt": "count", "check": {"number": 7}} for name in "abc"), name="evals/t.yaml")
    shell("git init -qb main; git config user.name t; git config user.email t@example.com; git add .; git commit -qm 1")
    shell("git switch -q --detach main")

    def gate(status):
        shell("git add .; git commit -qm Change; git branch -D base pull-request || true")
        shell(STEPS["Name the two revisions"]["run"])
        with ModelServer("anthropic", script(lambda asked: call(asked.prompt), answer_with_last_result)) as server:
            prices = "model.prices.input=1 model.prices.output=1"
            shell(f"{STEPS['Run the trials']['run']} model.base_url={server.base_url} {prices}")
        shell(STEPS["Gate"]["run"], status)
        return (tmp_path / "summary.md").read_text()

    (project / "desk.py").write_text(SERVER.replace("server.run()", NEW_TOOL))
    write_tasks({"id": "newest", "prompt": "oldest", "check": {"called": "oldest"}}, name="evals/new.yaml")
    assert "newest" in gate(0)
    shell("sed -i s/7/8/ desk.py")
    assert "worse" in gate(1)
    shell(STEPS["Write the report"]["run"])
    assert "pull-request" in (project / "evalkit-report.html").read_text()
