import json

from evalkit.variants.diff import Side, edits
from evalkit.variants.presentation import Presentation

TIME = ["server=stdio", "server.command=[mcp-server-time,--local-timezone,UTC]"]


def test_any_variant_is_exported_as_its_changes(cli, project):
    tool = "overrides.get_current_time"
    settings = [f"{tool}.name=now", f"{tool}.description=Tells the time", f"{tool}.parameters.timezone.value=UTC"]
    assert cli("export", *TIME, *settings, "overrides.convert_time.visible=false", "-o", "a.json")[0] == 0
    changes = {change.pop("part"): change for change in json.loads((project / "a.json").read_text())["changes"]}
    assert changes["get_current_time description"] == {
        "tool": "get_current_time",
        "kind": "prose",
        "before": "Get current time in a specific timezone",
        "after": "Tells the time",
    }
    assert changes["get_current_time name"]["after"] == "now"
    assert changes["get_current_time.timezone fixed value"]["after"] == '"UTC"'
    assert changes["get_current_time.timezone"]["after"] is changes["convert_time"]["after"] is None


def test_one_variant_against_another_as_a_diff(cli):
    sweep = [*TIME, "overrides.convert_time.title=A,B"]
    status, printed = cli("export", *sweep, "--against", "overrides.convert_time.title=A")
    assert status == 0
    assert "+++ overrides.convert_time.title=B\n@@ convert_time title (prose) @@\n-A\n+B\n" in printed


def test_console_gives_its_changes_when_asked(cli, project):
    assert cli("export", "tool.parameters.sql.description=One query", "-o", "a.diff")[0] == 0
    lines = (project / "a.diff").read_text().splitlines()
    assert [line for line in lines if line.startswith("@@")] == ["@@ send.sql description (prose) @@"]
    assert lines[-1] == "+One query"


def test_a_diff_keeps_the_unchanged_lines_and_notices_the_order_of_tools():
    a, b = ({"name": name, "inputSchema": {}} for name in "ab")
    found = edits(Side(Presentation("one\n-- two", [a, b])), Side(Presentation("one\nthree", [b, a])))
    assert found[0].as_diff() == "@@ instructions (prose) @@\n one\n--- two\n+three"
    assert [edit.change.part for edit in found] == ["instructions", "order of tools"]
