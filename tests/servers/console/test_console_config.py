import json
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from evalkit import console_config
from evalkit.errors import EvalkitError
from evalkit.servers.console.runtimes import find_console
from tests.support.trials import column, presentations, task


@pytest.fixture
def files(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_CONSOLE_HOME", str(tmp_path))
    (tmp_path / "config.yaml").write_text("languages: [sql]\ntool: {description: global, instructions: global}")
    (own := project / ".agents" / "console" / "config.yaml").parent.mkdir(parents=True)
    own.write_bytes(b"\xef\xbb\xbftool:\r\n  description: no\r\n")
    return tmp_path / "config.yaml", own


def texts(config):
    return config["tool"]["description"][:10], config["tool"]["instructions"][:10]


def test_discovery_layers_global_project_and_overrides(files, project):
    assert texts(console_config.discover()) == ("no", "global")
    assert texts(console_config.discover({"tool": {"instructions": ""}})) == ("no", "")
    assert texts(console_config.discover(project_file=False)) == ("global", "global")
    assert texts(console_config.discover(global_file=False)) == ("no", "Persistent")
    assert console_config.discover(global_file="gone.yaml", project_file="gone.yaml") == console_config.materialize()
    native = subprocess.check_output(
        [find_console(), "config", "resolve", "--full", "--format", "json", "--no-project-config"]
    )
    assert console_config.discover(project_file=False) == json.loads(native)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("content", ["tool: [", "tol: {}", "- a list"])
def test_a_malformed_file_fails_by_name(files, which, content):
    files[which].write_text(content)
    with pytest.raises(EvalkitError, match=str(files[which])):
        console_config.discover()


def test_read_needs_its_file_and_discovers_nothing(files, project):
    (project / "job.json").write_text('{"languages": ["python"]}')
    assert console_config.prune(console_config.read("job.json")) == {"languages": ["python"]}
    with pytest.raises(EvalkitError, match=r"gone\.json"):
        console_config.read("gone.json")


def test_materialize_and_prune_round_trip(cli, project):
    config = {"languages": ["python"], "tool": {"description": "", "parameters": {"timeout_ms": {"enabled": False}}}}
    full = console_config.materialize(config)
    assert "Send stdin alone" in full["tool"]["parameters"]["stdin"]["description"]
    assert console_config.prune(full) == config
    assert (
        cli("config", "materialize", "-c", "languages=[sql]", "-c", "tool.description=1e3", "-o", "full.yaml")[0] == 0
    )
    assert json.loads(cli("config", "prune", "full.yaml", "--format", "json")[1]) == {
        "languages": ["sql"],
        "tool": {"description": "1e3"},
    }
    assert cli("config", "materialize", "-o", "full.yaml")[0] == 2


def test_an_override_keeps_its_spelling(cli):
    printed = cli("config", "prune", "-c", "environment.A=2024-01-01", "-c", "environment.B=007", "--format", "json")[1]
    assert json.loads(printed)["environment"] == {"A": "2024-01-01", "B": "007"}


def test_hiding_after_materializing_warns_of_stale_prose(project):
    full = console_config.materialize()
    full["tool"]["parameters"]["timeout_ms"]["enabled"] = False
    with pytest.warns(console_config.StaleTextWarning, match="tool.description mentions timeout_ms"):
        console_config.prune(full)


def test_a_materialized_base_gets_fresh_prose_for_each_variant(cli, project):
    (project / "full.json").write_text(json.dumps(console_config.materialize()))
    assert "is not offered" not in cli("lint", "server.config=full.json", "languages=python", "hide=timeout_ms")[1]


@pytest.mark.suite
def test_an_export_advertises_what_was_measured(cli, run, project, tmp_path, write_tasks):
    settings = "variant=terse", "hide=[timeout_ms,requirements.r]", "instructions=empty", "languages=python"
    (measured,) = presentations(run(write_tasks(task()), *settings)).values()
    assert cli("export", *settings, "-o", "console.yaml")[0] == 0
    assert set(console_config.prune(console_config.read("console.yaml"))) == {"languages", "tool"}

    async def serve():
        arguments = [
            "serve",
            "--config-file",
            "console.yaml",
            "-c",
            f"python={sys.prefix}",
            "-c",
            "r.resolution=disabled",
        ]
        server = StdioServerParameters(command=str(find_console()), args=arguments, env={"HOME": str(tmp_path)})
        with (tmp_path / "log").open("w") as log:
            async with Client(stdio_client(server, log), mode="legacy") as client:
                tools = [
                    tool.model_dump(by_alias=True, exclude_unset=True) for tool in (await client.list_tools()).tools
                ]
                return {"instructions": client.instructions, "tools": tools}

    assert anyio.run(serve) == measured
    assert "overrides" in cli("export", "overrides.send.name=run")[1]
    assert "--variant" in cli("export", "+experiment=hide_timeout")[1]


def test_diff_tells_prose_from_schema(cli):
    assert "only prose changes" in cli("diff", "description=generated,minimal")[1]
    printed = cli("diff", "hide=timeout_ms")[1]
    assert "the schema changes" in printed
    assert "[-timeout_ms" in printed


def test_lint_finds_each_kind_of_fault(cli, project):
    (project / "long.md").write_text("Runs Python or R. " + "Wait with timeout_ms. " * 200)
    settings = "languages=sql", "hide=[control,timeout_ms]", "description=long.md", "instructions=long.md"
    status, printed = cli("lint", *settings, "tool.parameters.sql.description=", "label=a,b")
    assert status == 1
    for finding in [
        "a: timeout_ms is not offered, but is mentioned in the instructions, the description of send",
        "a: control is not offered, but is mentioned in send.requirements.action",
        "a: python is not offered",
        "a: r is not offered",
        "Claude Code 2.1.358 cuts it at 4,096",
        "Codex 0.177.4 first shows 250",
        "undescribed parameters: sql",
        "a and b have identical presentations",
    ]:
        assert finding in printed
    assert cli("lint", "variant=terse", "languages=python,sql", "hide=none,timeout_ms")[0] == 0
    assert "has 7,254 bytes; above 5,000, Codex 0.177.4 drops" in cli("lint")[1]
    assert not (project / "results").exists()


@pytest.mark.suite
def test_another_interpreter_runs_the_cells(run, project, write_tasks):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    where = task("where", "import sys; print(sys.prefix)", check={"contains": "bare"})
    results = run(write_tasks(where), "languages=python", "server.python=null,bare")
    assert column(results, "status") == ["failed", "passed"]


def test_managed_python_is_left_to_console(project):
    """Only its config is checked: serving it would download an interpreter."""
    from evalkit.config.sweep import compose
    from evalkit.study.plan import make_plan

    server = make_plan(compose(["server.python=managed"]).spec, project / "results", "s").subjects[0].server
    assert console_config.materialize(server.launch_config({"HOME": "/nowhere", "PATH": "/bin"}))["python"] is None
    (project / "mine.yaml").write_text("python: {packages: [polars]}")
    server = make_plan(compose(["server.config=mine.yaml"]).spec, project / "results", "s").subjects[0].server
    assert server.launch_config({"HOME": "/nowhere", "PATH": "/bin"})["python"]["managed"]["packages"] == ["polars"]


@pytest.mark.install
def test_published_versions_can_be_swept(run, write_tasks, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    slow = task("slow", {"python": "import time; time.sleep(1); 42", "timeout_ms": 0})
    results = run(write_tasks(task(), slow), "server.version=0.0.5,0.0.6")
    assert column(results, "server_version", "variants", "variant") == ["mcp-console 0.0.5", "mcp-console 0.0.6"]
    assert column(results, "status") == ["passed"] * 4
    assert "/trials/" not in json.dumps(presentations(results))
    with pytest.raises(EvalkitError, match=r"cannot install Console 0\.0\.0"):
        run("tasks=tasks.yaml", "server.version=0.0.0")


def test_an_export_keeps_consoles_languages_and_a_diff_needs_no_r(cli, project, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere:/bin")
    assert cli("export", "hide=timeout_ms", "-o", "console.yaml")[0] == 0
    assert "languages" not in (project / "console.yaml").read_text()
    status, said = cli("diff", "languages=[python,sql],[r,python,sql]")
    assert (status, "send.r" in said) == (0, True), said
