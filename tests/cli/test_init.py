import json

import pytest
import yaml

from evalkit.cli.variants import observed_variants
from evalkit.support.paths import PACKAGE


def test_the_scaffold_runs_and_compares_two_descriptions(cli, run):
    status, printed = cli("init")
    assert status == 0
    assert "evalkit +experiment=mine\n" in printed
    results = run("+experiment=mine")
    assert list(results.trials.status) == ["passed", "passed"]
    assert results.variants.presentation.str.contains("Run Python or SQL on the files").sum() == 1


def test_nothing_is_overwritten(cli, project):
    cli("init", "trial-2")
    (tasks := project / "experiments/suites/trial-2/tasks.yaml").write_text("edited")
    status, printed = cli("init", "trial-2")
    assert (status, tasks.read_text()) == (0, "edited")
    assert "wrote" not in printed


@pytest.mark.parametrize("name", ["core", "minimal", "hide_timeout", "generated", "../up", "a,b"])
def test_a_name_that_would_hide_or_break_something_is_refused(cli, project, name):
    assert cli("init", name)[0] == 2
    assert list(project.iterdir()) == []


KEY = "desk-0123456789-abcdefghij"
AWKWARD = "Reads ${oc.env:HOME} and \\${x}: see #1.\n  Then stops. \n"


@pytest.fixture
def desk(project):
    """The help desk as a user's own server, with awkward texts and a key that it gives away."""
    source = (PACKAGE / "servers/helpdesk.py").read_text()
    source = source.replace('"Close a ticket."', repr(AWKWARD)).replace('"Bump a ticket."', '"minimal"')
    source = source.replace('"Park a ticket."', '"Uses " + __import__("os").environ.get("DESK_KEY", "no key")')
    source = source.replace('"serverInfo"', '"instructions": "Be brief.\\n", "serverInfo"')
    (project / "desk.py").write_text(source)
    entry = {"command": "python", "args": ["desk.py"], "env": {"DESK_KEY": KEY}}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"desk": entry, "other": {"command": "other"}}}))


@pytest.mark.parametrize("server", ["desk", "python desk.py"])
def test_a_servers_scaffold_has_its_very_texts_and_no_secret(cli, project, desk, server):
    status, printed = cli("init", "--server", server)
    assert status == 0, printed
    written = [line.removeprefix("wrote ") for line in printed.splitlines() if line.startswith("wrote")]
    assert not any(KEY in (project / path).read_text() for path in written)
    assert "Purge a ticket." in (project / "conf/variant/mine.yaml").read_text()
    baseline, mine = observed_variants(["+experiment=mine"])
    assert mine.presentation == baseline.presentation
    assert mine.variant.overrides["close"].description == AWKWARD
    assert mine.variant.instructions == "Be brief.\n"


def test_a_servers_scaffold_is_kept_and_not_mixed_with_anothers(cli, project, desk):
    cli("init", "server=mcp_json", "server.name=desk")
    (variant := project / "conf/variant/mine.yaml").write_text("edited")
    assert cli("init", "--server", ".mcp.json", "server.name=desk")[0] == 0
    status, printed = cli("init", "--server", "other")
    assert (status, variant.read_text()) == (2, "edited")
    assert "is for another server" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--server"], "several servers"),
        (["--server", "dsk"], "Did you mean desk?"),
        (["--server", "desk", "repeats=3"], "settings of the server"),
        (["--server", f"python desk.py --token {KEY}"], "secret"),
        (["--server", f"python desk.py {KEY}"], "secret"),
        (["--server", f"python desk.py postgres://me:{KEY}@127.0.0.1/db"], "secret"),
        (["--server", "python desk.py", f"server.set_env.DESK={KEY}"], "secret"),
        (["--server", "python missing.py"], "does not start"),
    ],
)
def test_a_server_that_cannot_be_scaffolded_leaves_no_file(cli, project, desk, arguments, message):
    status, printed = cli("init", *arguments)
    assert status == 2
    assert message in printed
    assert KEY not in printed
    assert not (project / "conf").exists()


@pytest.mark.suite
def test_the_fields_of_a_nested_input_are_written(cli, project):
    (project / "shop.py").write_text("""
from mcp.server import MCPServer
from pydantic import BaseModel, Field
class Order(BaseModel):
    "One parcel."
    city: str = Field(description="Where it goes.")
server = MCPServer("shop")
@server.tool()
def buy(order: Order, gift: Order | None = Field(None, description="Sent with it.")) -> str: return order.city
server.run()
""")
    assert cli("init", "--server", "python shop.py")[0] == 0
    order = yaml.safe_load((project / "conf/variant/mine.yaml").read_text())["overrides"]["buy"]["parameters"]["order"]
    assert order["parameters"] == {"city": {"description": "Where it goes."}}
    baseline, mine = observed_variants(["+experiment=mine"])
    assert mine.presentation == baseline.presentation


def test_the_scaffolded_write_executes_nothing_until_it_is_filled_in(cli, project, desk):
    cli("init", "--server", "desk")
    status, printed = cli("+experiment=mine", "tasks=mine-writes")
    assert (status, "Edit experiments/suites/mine-writes.yaml first." in " ".join(printed.split())) == (2, True)
    assert cli("+experiment=mine", "server=mocked", "server.tools=experiments/servers/mine.json")[0] == 0
