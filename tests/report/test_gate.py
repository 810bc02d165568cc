import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support.stores import MODEL, REPLAY, SCRIPT, Study, presentation

REGRESSION, INCOMPLETE = ["--fail-on-regression"], ["--fail-on-incomplete"]
NO_WORSE = ["--require-no-worse", "--margin", "0.2"]
NO_MORE_TOKENS = ["--require-no-worse", "--margin", "50"]
SAVING = ["--require-saving", "total_tokens=0.3"]
ALL = "P" * 30


@pytest.fixture
def study(project):
    return Study(project / "results")


@pytest.mark.parametrize(
    ("scope", "new", "options", "status"),
    [
        (MODEL, "F" * 30, [], 0),
        (MODEL, "F" * 30, REGRESSION, 1),
        (MODEL, "F" * 30, [*REGRESSION, "--baseline", "new"], 0),
        (MODEL, "F" + ALL[1:], REGRESSION, 0),
        (REPLAY, "F" + ALL[1:], REGRESSION, 1),
        (MODEL, "U" + ALL[1:], REGRESSION, 1),
        (SCRIPT, ALL, [*REGRESSION, "--metric", "total_tokens"], 1),  # nothing was measured
        (MODEL, ALL, INCOMPLETE, 0),
        (MODEL, "-" + ALL[1:], INCOMPLETE, 1),
        (MODEL, "E" + ALL[1:], INCOMPLETE, 1),
        (MODEL, ALL, NO_WORSE, 0),
        (MODEL, "FFF" + ALL[3:], NO_WORSE, 1),
        (MODEL, "U" + ALL[1:], NO_WORSE, 1),
        (MODEL, "-" + ALL[1:], NO_WORSE, 1),
        (MODEL, ALL, SAVING, 1),  # nothing was measured
        (MODEL, "F" * 6 + ALL[6:], ["--min-pass-rate", "0.8"], 0),
        (MODEL, "F" * 6 + "U" + ALL[7:], ["--min-pass-rate", "0.8"], 1),
        (MODEL, "E" + ALL[1:], ["--min-pass-rate", "0.8"], 1),
    ],
)
def test_exit_status(study, cli, scope, new, options, status):
    study.outcomes("baseline", ALL, **scope).outcomes("new", new, **scope).save()
    code, text = cli("compare", *options)
    assert (code, "Gate failed" in text) == (status, bool(status))


@pytest.mark.parametrize("options", [REGRESSION, NO_WORSE])
def test_a_variant_that_was_never_compared_fails(study, cli, options):
    study.outcomes("baseline", ALL).outcomes("same", ALL).save()
    study.outcomes("new", "F" * 30, client="deferred").save()
    code, text = cli("compare", *options)
    assert (code, "Gate failed: new was never compared" in text) == (1, True)


@pytest.mark.parametrize("options", [REGRESSION, NO_MORE_TOKENS, SAVING])
def test_tokens_saved_by_giving_up_fail(study, cli, options):
    study.outcomes("baseline", ALL, total_tokens=900).outcomes("new", "F" * 30, total_tokens=100).save()
    code, text = cli("compare", "--metric", "total_tokens", *options, "--details")
    assert (code, "new: ruled out" in text) == (1, True)


@pytest.mark.parametrize("metric", ["passed", "total_tokens"])
def test_breaking_3_of_12_tasks_in_every_repeat_is_a_regression(study, cli, metric):
    for repeat in range(2):
        study.outcomes("baseline", "P" * 12, repeat, total_tokens=900)
        study.outcomes("terse", "FFF" + "P" * 9, repeat, total_tokens=600)
    study.save()
    code, text = cli("compare", *REGRESSION, "--scope", "general", "--metric", metric)
    assert (code, "Gate failed: terse passes less often. It passes less often: −25.0 points" in text) == (1, True)


def test_a_saving_and_a_margin_are_one_command(study, cli):
    for repeat in range(5):
        study.outcomes("baseline", "P" * 20, repeat, total_tokens=1000 + 20 * repeat)
        study.outcomes("terse", "P" * 20, repeat, total_tokens=600 + 20 * repeat)
    study.save()
    no_worse = ["compare", "--require-no-worse", "--margin", "0.05"]
    code, text = cli(*no_worse, *SAVING, "--details")
    assert (code, "total tokens −400 or −38.5%" in text) == (0, True)
    code, text = cli(*no_worse, "--require-saving", "total_tokens=0.384")  # it did save 38.5%, but not surely
    assert (code, "Gate failed: terse may save less than 38.4% of total tokens" in text) == (1, True)
    code, text = cli(*no_worse, *SAVING, "--scope", "general")
    assert (code, text.count("Gate failed")) == (1, 1)
    assert "Gate failed: terse may be more than 5 points worse on tasks like these" in text


@pytest.mark.parametrize("options", [NO_WORSE, SAVING])
def test_no_pass_on_either_side_is_no_evidence(study, cli, options):
    study.outcomes("baseline", "F" * 30, total_tokens=900).outcomes("new", "F" * 30, total_tokens=100).save()
    code, text = cli("compare", *options)
    assert (code, "Gate failed: new passed no trial" in text) == (1, True)


def test_the_baseline_needs_the_least_pass_rate_only_when_it_is_alone(study, cli):
    study.outcomes("baseline", "PF").save()
    code, text = cli("compare", "--min-pass-rate", "0.8")
    assert (code, "baseline has a pass rate of 50.0%, below the required 80%" in text) == (1, True)
    study.outcomes("new", "PP").save()
    assert cli("compare", "--min-pass-rate", "0.8")[0] == 0


def test_two_graders_withhold_the_verdict_and_fail_the_gate(study, cli):
    study.outcomes("baseline", "F" * 30, grader="first").outcomes("new", ALL, grader="mended").save()
    code, text = cli("compare", "--details", *REGRESSION)
    assert (code, "new: withheld" in text, "evalkit regrade" in text, "points" in text) == (1, True, True, False)


def test_tokens_known_for_the_easy_tasks_only_show_no_saving(study, cli):
    study.outcomes("baseline", "P" * 15, total_tokens=1000).outcomes("baseline", "-" * 15 + "P" * 15, total_tokens=9000)
    study.outcomes("new", "P" * 15, total_tokens=900).outcomes("new", "-" * 15 + "P" * 15).save()
    code, text = cli("compare", "--metric", "total_tokens", *NO_MORE_TOKENS, "--details")
    assert (code, "total tokens (15 tasks) 1,000 900" in " ".join(text.split())) == (1, True)


def test_a_wording_that_was_edited_away_is_marked_and_not_gated(study, cli):
    study.outcomes("baseline", ALL).outcomes("mine", "F" * 30).save()
    study.outcomes("mine@2", ALL).save(replaces=["mine"])
    code, text = cli("compare", *REGRESSION)
    assert (code, "mine is an earlier wording" in text) == (0, True)


def test_a_study_that_ran_nothing_is_incomplete(study, cli):
    study.writer.add("runs", [{"run_id": "refused", "started_at": study.now, "arms": [], "tasks": ["a"], "repeats": 1}])
    code, text = cli("compare", *INCOMPLETE)
    assert (code, "has no trials" in text) == (1, True)


def test_a_script_cannot_show_that_a_text_is_no_worse(study, cli):
    study.variant("baseline").variant("short", presentation("Run."))
    study.outcomes("baseline", ALL, **SCRIPT).outcomes("short", ALL, **SCRIPT).save()
    code, text = cli("compare", *NO_WORSE)
    assert (code, "driver=model" in text) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", *REGRESSION], "could never fail"),
        (["compare", "--require-no-worse"], "needs --margin"),
        (["compare", "--metric", "tokens"], "Did you mean"),
        (["compare", "--metric", "answer"], "Unknown metric"),
        (["compare", "--baseline", "basline"], "Did you mean baseline"),
        (["compare", "--metric", "total_tokens", "--margin", "0.05"], "is in tokens"),
        (["compare", "--require-saving", "total_tokens=30"], "between 0 and 1"),
        (["compare", "--require-saving", "passed=0.3"], "takes a cost"),
        (["compare", "--min-pass-rate", "80"], "write 0.8"),
        (["compare", "--scope", "general"], "needs a gate"),
        (["compare", "--margin", "5"], "write 0.05"),
        (["compare", "--json", "-", "--junit", "-"], "a different file each"),
        (["compare", "--json", "results"], "is not a file"),
        (["report", "--study", "studdy"], "Did you mean study"),
        (["report", "-o", "results/format.json/report.html"], "Cannot write"),
    ],
)
def test_bad_input(study, cli, arguments, message):
    study.outcomes("baseline", "P").save()
    code, text = cli(*arguments)
    assert (code, message in text) == (2, True)


def test_files_are_written_when_the_gate_fails(study, cli):
    study.outcomes("baseline", ALL).outcomes("bad", "F" * 30).outcomes("same", ALL).save()
    assert cli("compare", *REGRESSION, "--json", "out/a.json", "--junit", "a.xml", "--markdown", "a.md")[0] == 1

    (group,) = json.loads(Path("out/a.json").read_text())["groups"]
    assert [(item["variant"], item["verdict"], item["difference"]) for item in group["comparisons"]] == [
        ("bad", "worse", -1),
        ("same", "inconclusive", 0),
    ]
    suite = ElementTree.parse("a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["bad: no regression"]
    assert "**bad: worse**" in Path("a.md").read_text()
    assert "| passed | 30 | 0 | 30 |" in Path("a.md").read_text()


def test_json_on_standard_output_is_nothing_but_strict_json(study, cli):
    study.outcomes("baseline", "P").outcomes("new", "P").save()
    text = cli("compare", "--metric", "seconds", "--json", "-")[1]
    assert json.loads(text, parse_constant=pytest.fail)["groups"][0]["comparisons"][0]["low"] is None


def test_text_stays_text(study, cli):
    odd = "1. a|b <img src=x> *c* _d_ [e](f) `g` &amp; ~~h~~ \\"
    study.trial("baseline", odd).trial(odd, odd, "unsupported", reason=f"{odd}\n\n# \x00\uffff").save(odd)
    cli("compare", "--junit", "a.xml", "--markdown", "a.md")
    assert f"{odd}: no regression" in [case.get("name") for case in ElementTree.parse("a.xml").iter("testcase")]
    blocks = MarkdownIt("js-default", {"html": True}).parse(Path("a.md").read_text())
    pieces = [piece for block in blocks for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text", "strong_open", "strong_close"}
    assert [piece.content for piece in pieces].count(odd) == 2  # the question, and its row
