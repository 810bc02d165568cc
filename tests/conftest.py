import gc
import os
import re
import subprocess
import sys

import pytest
import yaml

import evalkit
from evalkit.cli import GC_THRESHOLD, main
from evalkit.redaction import forget_secrets

_PROVIDER_VARIABLE = re.compile(
    r"^(ANTHROPIC|OPENAI|CLAUDE|CODEX|OPENROUTER|AZURE_|AWS_|GOOGLE_)|_API_KEY$|^MCP_CONSOLE"
)


def pytest_configure():
    """No test may find a real key or endpoint."""
    for name in filter(_PROVIDER_VARIABLE.search, list(os.environ)):
        del os.environ[name]
    gc.set_threshold(GC_THRESHOLD)


def pytest_collection_finish():
    """Like the command line, spare the garbage collector the libraries' objects."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_secrets():
    """One test's secrets are not redacted in the next."""
    forget_secrets()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, as a new user has."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write_tasks(project):
    """Write tasks to tasks.yaml, and return the setting that selects them."""

    def write(*tasks, name="tasks.yaml"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(yaml.safe_dump(list(tasks)))
        return f"tasks={name}"

    return write


@pytest.fixture
def run(project):
    """`evalkit.run`, with its store in the project."""
    return evalkit.run


@pytest.fixture
def cli(project, capsys):
    """The command line, in this process. Returns its status and everything that it printed."""

    def call(*arguments):
        capsys.readouterr()
        status = main(list(arguments))
        return status, "".join(capsys.readouterr())

    return call


@pytest.fixture
def start(project):
    """The command line as a process of its own, for tests that signal it."""
    started = []

    def call(*arguments, **options):
        command = [sys.executable, "-m", "evalkit", *arguments]
        started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        )
        return started[-1]

    yield call
    for process in started:
        process.kill()
        process.communicate()
