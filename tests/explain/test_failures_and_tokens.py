"""What one variant's trials show by themselves."""

import pytest

from evalkit.analysis.explain.tokens import CutResults, DropTools
from evalkit.report.why import wording
from evalkit.variants.presentation import Presentation
from tests.explain.test_causes import calling, error, explain
from tests.support.stores import Study, help_desk

TRACEBACK = "Traceback (most recent call last):\n  File \"<cell>\", line {0}\n    raise_error()\nKeyError: 'col{0}'\n"


def test_failures_are_grouped_by_their_first_wrong_step_and_errors_by_their_text(tmp_path):
    study = Study(tmp_path)
    study.outcomes("v", "FFF", 0, **calling("list", error(TRACEBACK.format(1)), error("Busy")))
    study.outcomes("v", "FP", 1, **calling("list", error(TRACEBACK.format(2))))
    study.outcomes("v", "FF", 2, **calling(error("Busy"), "find"), failure="wrong_answer")  # the retry went through
    study.outcomes("v", "F", 3, **calling(), failure="no_answer")
    (explanation,) = explain(study.save())
    assert [(wording.wrong_step_label(step), len(step.trials)) for step in explanation.wrong_steps] == [
        ("find: KeyError: …", 4),
        ("no call went wrong; wrong answer", 2),
        ("called no tool; no answer", 1),
    ]
    assert [(each.text, each.trials, each.failed) for each in explanation.errors] == [
        ("Busy", 5, 5),
        ("KeyError: …", 5, 4),
    ]
    assert [(each.tool, each.errors, each.calls) for each in explanation.tool_uses] == [
        ("find", 10, 12),
        ("list", 0, 5),
    ]


def test_a_wrong_choice_is_the_first_wrong_step(tmp_path):
    explanation = explain(help_desk(tmp_path).save())[0].only("baseline")
    assert {wording.wrong_step_label(step): len(step.trials) for step in explanation.wrong_steps} == {
        "called search_articles, where find_ticket was expected": 9,
        "called search_articles, where no tool was expected": 3,
        "gave close_ticket a wrong reason": 3,
    }


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Error: result (83,598 characters) exceeds maximum allowed tokens. Output has been saved to a.txt", 83_598),
        ('Error: MCP tool "find" response (30000 tokens) exceeds maximum allowed tokens (25000).', 120_000),
        ("<persisted-output>\nOutput too large (100KB). Full output saved to: a.txt", 102_400),
        ("Warning: truncated output (original token count: 57224)\nTotal output lines: 4\n", 228_896),
        ("a…900 tokens truncated…z", 28),
        ("x" * 40_001, 40_001),
        ("x" * 40_000, None),
    ],
    ids=range(7),
)
def test_an_oversized_result_is_known_by_its_length_or_by_the_clients_notice(tmp_path, text, size):
    (explanation,) = explain(Study(tmp_path).outcomes("v", "P", **calling({"output": text})).save())
    assert explanation.tool_uses[0].largest_chars == size


def test_trials_without_a_count_for_each_request_are_estimated_and_add_up(tmp_path):
    tools = [{"name": name, "description": "x" * 3000, "inputSchema": {"type": "object"}} for name in ("find", "idle")]
    study = Study(tmp_path).variant("v", Presentation(None, tools))
    calls = calling(*({"tool": "find", "server_tool": "find", "output": "x" * size} for size in (12_000, 0)))
    counts = {"turns": 3, "first_input_tokens": 2000, "input_tokens": 6000 + 6060, "output_tokens": 60}
    (explanation,) = explain(study.outcomes("v", "PP", **calls, **counts, cost_usd=0.5).save())
    use = explanation.tokens
    assert {source.kind: source.tokens for source in use.sources} == pytest.approx(
        {"start": 6000, "results": 6000, "output": 120}
    )
    assert (sum(source.usd for source in use.sources), use.totals[0].estimated) == (pytest.approx(0.5), 2)
    assert use.savings == [
        CutResults(0, "find", 4000, 4, 2, pytest.approx(4000)),
        DropTools(0, ["find"], 1, pytest.approx(3 * 766, abs=5)),
    ]


def test_dollars_follow_the_prices_that_the_trials_reveal(tmp_path):
    study = Study(tmp_path)
    for task in range(12):
        tokens, cached, output = 1000 + task**2, 50 * task, 100 + 40 * (task % 3)
        counts = {"input_tokens": tokens, "cached_tokens": cached, "output_tokens": output, "turns": 1, "calls": 0}
        study.trial("v", f"t{task}", **counts, cost_usd=tokens - 0.5 * cached + 2 * output)
    sources = explain(study.save())[0].tokens.sources
    assert (sources[1].kind, sources[1].usd) == ("output", pytest.approx(2 * 140))


@pytest.mark.parametrize(("start", "saved"), [(2000, 766), (1000, 500)])
def test_dropping_a_tool_saves_only_its_own_part_of_a_request(tmp_path, start, saved):
    tool = {"description": "x" * 3000, "inputSchema": {"type": "object"}, "outputSchema": {"title": "x" * 9000}}
    study = Study(tmp_path).variant("v", Presentation(None, [tool | {"name": name} for name in ("find", "idle")]))
    calls = calling({"tool": "find", "server_tool": "find"})
    (explanation,) = explain(study.outcomes("v", "P", **calls, turns=1, input_tokens=start, output_tokens=5).save())
    assert explanation.tokens.savings == [DropTools(0, ["find"], 1, pytest.approx(saved, abs=2))]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Exit code 1\nnpm warn Unknown config\nNo such ticket\n", "No such ticket"),
        ("Warning: cannot read the cache\nError: no such ticket", "Error: no such ticket"),
        ("Exit code 1\nWarning: only this\n", "Warning: only this"),
    ],
)
def test_an_error_is_not_named_after_a_warning_before_it(tmp_path, text, name):
    (explanation,) = explain(Study(tmp_path).outcomes("v", "F", **calling(error(text))).save())
    assert explanation.errors[0].text == name
