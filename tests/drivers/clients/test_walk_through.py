import os
from pathlib import Path

import pytest

from tests.drivers.clients.support import CLAUDE_CODE, CODE_MODE
from tests.support.pages import follow

pytestmark = pytest.mark.real_clients


def test_the_page_on_what_clients_send(cli, tmp_path, monkeypatch):
    """The project's own copies come first on PATH."""
    for name, setup in {"codex": CODE_MODE, "claude": CLAUDE_CODE}.items():
        (tmp_path / name).symlink_to(Path(setup.executable).resolve(strict=True))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    follow("what-clients-send.md", cli, {})
