"""Which prompt each call is credited to, and what is counted, in logs as the clients really leave them."""

import gzip
import json
from collections import Counter

import pytest

from evalkit.logs.extract import Extract
from evalkit.logs.log import TokenCount
from evalkit.logs.reading import read_logs, read_run
from tests.logs.records import (
    CODEX_START,
    assistant,
    call,
    codex_count,
    event,
    item,
    old_codex_call,
    result,
    session,
    user,
    write,
)

THANKS = [user("Thanks, that is all"), assistant("You are welcome.")]
UNSURE = "calls whose prompt was not typed, or is not in the log"
UNREADABLE = "lines that cannot be read"


@pytest.fixture
def credited(tmp_path):
    """Each task's last prompt and expected tool, and what was skipped."""

    def read(*records):
        skipped = Counter()
        logs = read_logs(write(tmp_path / "log.jsonl", records), skipped)
        read.tasks = [task for log in logs for task in Extract("desk").tasks(log, skipped)]
        found = []
        for task in read.tasks:
            prompt = task.get("prompt") or [turn["user"] for turn in task["history"] if "user" in turn][-1]
            expected = task["check"]["first_call"]
            found.append((prompt, None if expected == "none" else expected["tool"]))
        return found, +skipped

    return read


def test_a_call_after_a_slash_command_belongs_to_the_command(credited):
    command = (
        "<command-message>shut</command-message>\n<command-name>/shut</command-name>\n<command-args>7</command-args>"
    )
    found, _ = credited(*session(*THANKS, user(command), user("Close ticket 7.", isMeta=True), *call("close")))
    assert found == [("Thanks, that is all", None), ("/shut 7\n\nClose ticket 7.", "close")]


@pytest.mark.parametrize(
    "between",
    [
        user("<task-notification>done</task-notification>"),
        user("This session is being continued…", isCompactSummary=True),
        user("Review this.", origin={"kind": "peer"}),
        user("Stop hook feedback: go on", isMeta=True),
        user("<system-reminder>A timer fired.</system-reminder>"),
        {"type": "attachment", "attachment": {"type": "not_yet_invented"}},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "x", "commandMode": "task"}},
    ],
)
def test_a_call_that_the_client_prompted_is_credited_to_nobody(credited, between):
    assert credited(*session(*THANKS, between, *call("close"))) == ([("Thanks, that is all", None)], {UNSURE: 1})


@pytest.mark.parametrize(
    "typed",
    [
        {
            "type": "attachment",
            "attachment": {"type": "queued_command", "prompt": "Close it.", "commandMode": "prompt"},
        },
        user([{"type": "text", "text": "<system-reminder>x</system-reminder>"}, {"type": "text", "text": "Close it."}]),
        user("<ide_opened_file>a.py</ide_opened_file>\nClose it."),
    ],
)
def test_a_message_in_an_unusual_place_is_the_prompt(credited, typed):
    found, _ = credited(*session(user("Look."), *call("peek"), typed, *call("close")))
    assert found == [("Look.", "peek"), ("Close it.", "close")]


def test_only_the_live_branch_is_read_and_only_once(credited):
    start = session(user("Look."), *call("peek"), assistant("It jams."))
    dead, live = (session(user(f"{tool}!"), *call(tool), parent=start[-1]["uuid"]) for tool in ("purge", "close"))
    found, skipped = credited(*start, *dead, *start, *live, *live)
    assert (found, skipped) == ([("Look.", "peek"), ("close!", "close")], {"calls in branches that were rewound": 1})
    assert [turn.get("call") for turn in credited.tasks[1]["history"]] == [None, "peek", None]


def test_parallel_calls_beside_the_branch_are_live(credited):
    (first, first_result), (second, second_result) = call("peek", "a", reply="one"), call("find", "b", reply="one")
    start = session(user("Look."), first, second)
    beside = session(second_result, parent=start[2]["uuid"])
    credited(*start, *beside, *session(first_result, *call("close"), parent=start[1]["uuid"]))
    assert [turn.get("result") for turn in credited.tasks[-1]["history"]] == [None, "a", "b"]


def test_what_came_before_a_compaction_is_read_too(credited):
    before = session(user("Look."), *call("peek"))
    boundary = {"type": "system", "subtype": "compact_boundary", "logicalParentUuid": before[-1]["uuid"]}
    found, _ = credited(*before, *session(boundary, user("…", isCompactSummary=True), user("Shut."), *call("close")))
    assert found == [("Look.", "peek"), ("Shut.", "close")]


def test_a_subagents_log_is_read(credited):
    records = [each | {"isSidechain": True, "agentId": "a1"} for each in session(user("Look."), *call("peek"))]
    assert credited(*records) == ([("Look.", "peek")], {})


def test_a_stream_makes_tasks_only_if_it_has_its_prompt(credited):
    start = {"type": "system", "subtype": "init"}
    assert credited(start, *call("peek"), result(100, 10)) == ([], {UNSURE: 1})
    assert credited(start, user("Look."), *call("peek"), result(100, 10)) == ([("Look.", "peek")], {})


@pytest.mark.parametrize("line", ['{"type":"user","mess', "[" * 100_000, '{"a":' * 300 + "1" + "}" * 300, "Warning: x"])
def test_a_bad_line_is_skipped_and_counted(credited, line):
    records = session(user("Look."), *call("peek"), user("Shut."), *call("close"))
    assert credited(*records[:4], line, *records[4:], line) == (
        [("Look.", "peek"), ("Shut.", "close")],
        {UNREADABLE: 2},
    )


def test_a_torn_prompt_leaves_its_calls_uncredited(credited):
    records = session(user("Look."), *call("peek"), user("Shut."), *call("close"))
    records[3] = json.dumps(records[3])[:-9]
    assert credited(*records) == ([("Look.", "peek")], {UNREADABLE: 1, UNSURE: 1})


def test_a_torn_call_is_neither_no_call_nor_passed_over(credited):
    records = session(user("Look."), assistant("I will."), *call("peek"), *call("close"))
    records[2] = json.dumps(records[2])[:-9]
    assert credited(*records[:3]) == ([], {UNREADABLE: 1})
    assert credited(*records) == ([], {UNREADABLE: 1, "calls that follow one that cannot be read": 1})


def test_an_older_codex_and_its_rollbacks(credited):
    def turn(tool):
        context = item("message", role="user", content=[{"type": "input_text", "text": "<environment_context>…"}])
        return [event("task_started"), context, event("user_message", message=f"{tool}!"), *old_codex_call(tool)]

    records = [CODEX_START, *turn("peek"), *turn("purge"), event("thread_rolled_back", num_turns=1), *turn("close")]
    found, skipped = credited(*records, event("task_started"), *old_codex_call("find"))
    assert found == [("peek!", "peek"), ("close!", "close")]
    assert skipped == {"calls in branches that were rewound": 1, UNSURE: 1}
    assert credited.tasks[1]["history"][1:] == [{"call": "peek", "arguments": {"id": 7}, "result": "ok"}]


def test_codex_counts_each_request_once_also_after_a_resume(tmp_path):
    records = [CODEX_START, event("user_message", message="Go."), *old_codex_call("peek"), codex_count(100, 100)]
    records += [codex_count(100, 100) | {"timestamp": "again"}, *old_codex_call("find"), codex_count(250, 150)]
    records += [event("user_message", message="On."), event("agent_message", message="Done."), codex_count(200, 200)]
    log = read_run(write(tmp_path / "log.jsonl", records), Counter())
    assert ([reply.input_tokens for reply in log.replies], log.tokens) == ([100, 150, 200], TokenCount(450))


def test_a_streams_totals_are_its_results_with_subagents_apart(tmp_path):
    delegated = [each | {"parent_tool_use_id": "toolu"} for each in (user("Search."), *call("find", tokens=5000))]
    first = [*call("peek", output=1), *delegated, result(100, 70, 0.5, with_subagents=5100)]
    second = [assistant("Done.", tokens=200, output=1), result(200, 30, 0.6, with_subagents=5300)]
    second[-1]["modelUsage"]["claude"]["outputTokens"] = 100  # a resumed session goes on counting
    path = tmp_path / "log.jsonl.gz"
    path.write_bytes(gzip.compress(write(tmp_path / "log.jsonl", first + second).read_bytes()))
    log = read_run(path, Counter())
    assert (log.tokens, log.subagent_tokens.total, log.cost_usd) == (TokenCount(300, 0, 100), 5000, 0.6)
    assert [each.name for each in log.calls] == ["mcp__desk__peek"]
