"""What makes a server's stored trials stale, besides its code and settings."""

import pytest

import evalkit
from evalkit.privacy import Privacy
from evalkit.servers.surroundings import surroundings

STDIO = "server=stdio", "server.command=[python,desk/server.py]"


@pytest.fixture
def state(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIN", "1234")
    (project / "desk/data").mkdir(parents=True)
    (project / "desk/server.py").touch()
    return lambda *settings: surroundings(evalkit.spec(*settings).arms[0].server, Privacy.of([], project))


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("data.json", "{}", True),
        ("data/rows.csv", "a,b", True),
        ("desk.sqlite", "x", True),
        ("new.md", "A description.", False),
        ("tasks.yaml", "{prompt: Go, check: {number: 1}}", False),
    ],
)
def test_data_beside_a_server_counts_and_prose_and_tasks_do_not(state, project, name, text, counts):
    assert state(*STDIO) is None
    (project / "desk" / name).write_text(text)
    first = state(*STDIO)
    (project / "desk" / name).write_text(text + " ")
    assert (first is not None, state(*STDIO) != first) == (counts, counts)


@pytest.mark.parametrize(
    "settings",
    [
        (*STDIO, "server.env=PIN"),
        ("server=stdio", "server.command=[python,desk/server.py,'env:PIN']"),
        ("server=http", "server.url=http://127.0.0.1:1/mcp", "server.headers.X-Pin=PIN"),
        ("server=shell", "server.env=PIN"),
    ],
)
def test_a_variables_value_counts_and_cannot_be_guessed(state, settings, monkeypatch, tmp_path):
    first = state(*settings)
    assert state(*settings) == first
    monkeypatch.setenv("PIN", "1235")
    assert state(*settings) != first
    monkeypatch.setenv("PIN", "1234")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    assert state(*settings) != first
