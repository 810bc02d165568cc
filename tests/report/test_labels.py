"""Short names for variants, from real sweeps."""

import re

import pytest

import evalkit
from evalkit.variants.labels import short_labels
from tests.support.model_servers import ModelServer, call

SHUT = ["Close a ticket for good and tell its owner", "Close a ticket for good but keep its notes"]


@pytest.fixture
def sweep(cli, write_tasks):
    def run(*settings):
        tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"first_call": "peek"}})
        with ModelServer("compatible", lambda request: call("peek", id=1)) as server:
            status, printed = cli("server=helpdesk", tasks, *settings, *server.settings)
        assert status == 0, printed
        return printed.partition("Pass rate on these tasks")[2].partition("Report:")[0]

    return run


@pytest.mark.suite
def test_three_swept_descriptions_show_what_differs(sweep, cli):
    printed = sweep(*(f"overrides.{tool}.description=A,B" for tool in ("peek", "bump", "close")))
    assert "@" not in printed
    assert len(re.findall(r"^  peek=[AB] bump=[AB] close=[AB] ", printed, re.MULTILINE)) == 8
    assert "peek stands for overrides.peek.description." in printed
    stored = re.search(r"for --variant, is: (overrides@\w+)", cli("compare", "--details")[1])[1]
    assert cli("show", f"--variant={stored}")[0] == 0


def test_the_shared_part_is_said_once(sweep):
    printed = sweep(f"overrides.close.description={','.join(SHUT)}", "tool_order=sorted,reversed", "system=Help.")
    assert (printed.count("overrides.close.description"), printed.count("system=Help.")) == (1, 1)
    assert "  description=“…but keep its notes” tool_order=reversed" in printed
    assert "description=" in evalkit.load().decision.grounds["Closest"]


def test_short_labels_stay_as_they_are():
    labels = short_labels({"baseline": {"hide": "none"}, "hide=timeout_ms": {"hide": "timeout_ms"}})
    assert (labels("hide=timeout_ms"), labels.key) == ("hide=timeout_ms", [])


def test_a_short_label_also_drops_what_all_share():
    labels = short_labels({f"{name} languages=r": {"languages": "r"} for name in ("terse", "long")})
    assert (labels("terse languages=r"), labels.key) == ("terse", ["Every variant has languages=r."])


def test_an_edited_wording_has_a_number_and_a_key():
    labels = short_labels({"baseline": {}, "mine": {}, "mine@0a1b2c": {"revision": "0a1b2c"}})
    assert (labels("mine@0a1b2c"), labels.key) == ("mine (edit 2)", ["mine (edit 2) is stored as mine@0a1b2c."])


def test_a_file_that_was_edited_after_the_study_is_named(sweep, cli, project):
    (project / "new.md").write_text("Use the tools.")
    sweep("instructions=generated,new.md")
    (project / "new.md").write_text("Do not use them.")
    assert "no longer what was tested: new.md." in cli("compare")[1]
