import shutil
from pathlib import Path

import pytest

from tests.support import ledger_server
from tests.support.backends import Ledger


@pytest.fixture
def ledger(project):
    """A backend, and its server as server/ledger.py in the project."""
    (project / "server").mkdir()
    shutil.copy(ledger_server.__file__, project / "server/ledger.py")
    with Ledger() as backend:
        yield backend


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := Path(tmp_path, "home")).mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    return folder
