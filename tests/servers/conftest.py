from pathlib import Path

import pytest

from tests.servers.projects import PRICE_TASK, commit, git, write


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder of the test's own, with evalkit's cache in it."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    return folder


@pytest.fixture
def desk(project, home, write_tasks):
    """The project as a repository with the package `desk` and one task, committed on main."""
    write(project / "desk" / "__init__.py", "")
    write(project / "desk" / "__main__.py", (Path(__file__).parent / "desk.py").read_text())
    write(project / "desk" / "prices.py", "PRICE = 42")
    write_tasks(PRICE_TASK)
    git(project, "init", "--quiet", "--initial-branch=main")
    commit(project)
    return project
