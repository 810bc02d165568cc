import io
import re
import subprocess
import sys

import pytest
from rich.console import Console

from evalkit.report.formats import terminal
from evalkit.report.formats.page import write_report
from evalkit.store.results import load
from tests.report import studies
from tests.support.stores import REPLAY, SCRIPT, Study, presentation, step


@pytest.fixture
def printed(capsys):
    def call(results):
        terminal.print_comparison(results, details=True)
        return capsys.readouterr().out

    return call


def row(text, label):
    return re.search(rf"^  {re.escape(label)} +([\d–].*)$", text, re.MULTILINE)[1].split()


def test_statuses_and_sizes_stand_side_by_side(tmp_path, printed):
    study = Study(tmp_path).variant("baseline").variant("new", presentation("Run."))
    text = printed(study.outcomes("baseline", "PPPPPP").outcomes("new", "PFLUE-").save("Does it help?"))
    assert row(text, "passed") == ["6", "1"]
    for label in ("failed", "hit a limit", "unsupported", "in error", "missing"):
        assert row(text, label) == ["0", "1"]
    assert row(text, "description") == ["27", "4"]
    assert "Does it help?" in text
    assert "3 paired tasks, 3 against 3 trials; left out: 1 in error, 1 unsupported, 3 unpaired." in text


def test_an_unsupported_task_comes_first_and_flatters_no_mean(tmp_path, printed):
    study = Study(tmp_path, scope=SCRIPT).outcomes("baseline", "PP").outcomes("hidden", "PPU")
    text = printed(study.trial("baseline", "t02", calls=50, seconds=60).save())
    assert text.index("under hidden: t02 (needs timeout_ms)") < text.index("Trials\n")
    assert "on the 2 of 3 tasks that every variant ran" in text
    assert (row(text, "calls"), row(text, "seconds")) == (["2", "2"], ["1", "1"])
    assert "total tokens" not in text


def test_an_incomplete_study_has_no_final_verdict(tmp_path, printed):
    text = printed(Study(tmp_path).outcomes("baseline", "F" * 6 + "P" * 5 + "-").outcomes("new", "P" * 11 + "F").save())
    assert "new: better (provisional)" in text
    assert "missing: t11, baseline, some-model, plain, repeat 0" in text


def test_a_script_says_nothing_about_wording(tmp_path, printed):
    study = Study(tmp_path, scope=SCRIPT).variant("baseline").variant("short", presentation("Run."))
    text = printed(study.outcomes("baseline", "F" * 12).outcomes("short", "P" * 12).save())
    assert "short: not measured" in text
    assert not re.search("better|interval", text)


def test_replay_lists_rejected_and_changed_calls(tmp_path, printed):
    study = Study(tmp_path, scope=REPLAY).trial("baseline", "wait", steps=[step(), step(2)])
    steps = [
        step(output="3", recorded_output="2", changed=True),
        step(2, outcome="rejected_hidden", output="is hidden"),
    ]
    text = printed(study.trial("hidden", "wait", "failed", steps=steps).save())
    assert "Rejected calls\n  wait call 2, under hidden:\n    is hidden" in text
    assert 'wait call 1, under hidden:\n    was "2", now "3"' in text
    assert "hidden: worse, against baseline\n    It loses 1 task (wait)." in text


def test_a_script_states_facts(tmp_path, printed):
    study = Study(tmp_path, scope=SCRIPT).variant("baseline").variant("hidden", presentation(hide=["timeout_ms"]))
    study.variant("other", presentation(hide=["python"])).outcomes("other", "FPPP")
    text = printed(
        study.outcomes("baseline", "PPPF").outcomes("hidden", "PPUF", calls=1).outcomes("twin", "PPPF").save()
    )
    old, _, new, _ = map(int, row(text, "whole"))
    assert (
        f"hidden: worse, against baseline\n    It loses 1 task (t02). The presentation is {old - new} bytes shorter"
        in text
    )
    assert ("other: ruled out" in text, "twin: same" in text, "calls −1.0 or −50.0%;" in text) == (True, True, True)
    assert not re.search("interval|inconclusive|p=|Beyond", text)


def test_several_models_share_one_table(tmp_path, printed, cli):
    study = Study(tmp_path).outcomes("baseline", "F" * 12).outcomes("new", "P" * 12)
    results = study.outcomes("baseline", "P" * 12, model="<b>").outcomes("new", "F" * 12, model="<b>").save()
    table = printed(results).split("Verdicts on")[0]
    assert re.findall(r"better|worse", table) == ["better", "worse"]
    assert "model=&lt;b&gt;" in write_report(results).read_text()
    markdown = cli("compare", "--results", str(tmp_path), "--markdown", "-")[1]
    assert "| new, model=\\<b\\> | worse | 0/12 | −100.0 (" in markdown


def test_unread_answers_judges_and_tokens_are_shown(tmp_path, printed):
    study = Study(tmp_path).outcomes("baseline", "P" * 12, judge="big-model", first_input_tokens=130)
    text = printed(study.outcomes("new", "F" * 12, failure="unread_answer", first_input_tokens=110).save())
    assert (row(text, "unread answer"), row(text, "with prompt, measured")) == (["0", "12"], ["130", "110"])
    assert int(row(text, "whole, estimated")[0]) == round(int(row(text, "whole")[0]) / 4)
    assert "model-judged, by big-model" in text
    assert "were right, the verdict on pass rate on these tasks would be inconclusive" in text


def test_a_model_gets_tokens_and_pass_k(tmp_path, printed):
    study = (
        Study(tmp_path).outcomes("baseline", "PP", total_tokens=1000).outcomes("baseline", "PF", 1, total_tokens=2000)
    )
    text = printed(study.save())
    assert [row(text, label) for label in ("total tokens", "pass rate", "pass^2")] == [["1,500"], ["75.0%"], ["50.0%"]]
    assert "Verdict" not in text


@pytest.mark.parametrize("variants", [2, 8, 30])
def test_it_fits_80_columns_and_cuts_no_number(tmp_path, monkeypatch, variants):
    study = Study(tmp_path)
    for index in range(variants):
        study.outcomes(f"languages=python hide=timeout_ms description=text{index}", "PF", total_tokens=123_456)
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80, markup=False)
    monkeypatch.setattr(terminal, "screen", lambda: console)
    terminal.print_comparison(study.save(), details=True)
    text = console.file.getvalue()
    assert max(len(line) for line in text.splitlines() if not line.startswith("  evalkit ")) <= 80
    assert text.count("123,456") == variants


def test_eight_variants_under_two_models_fit_one_screen(tmp_path, monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80, markup=False)
    monkeypatch.setattr(terminal, "screen", lambda: console)
    terminal.print_comparison(studies.two_models_factorial(tmp_path))
    lines = [line for line in console.file.getvalue().splitlines() if not line.startswith("  evalkit ")]
    assert (len(lines) <= 60, max(map(len, lines)) <= 80) == (True, True)


def test_text_stays_text(tmp_path, printed):
    odd = "[red]:smile:\x1b[2J[/]"
    study = Study(tmp_path).trial("baseline", odd).trial(odd, odd, "unsupported", reason=odd)
    text = printed(study.trial("b", odd).trial("c", odd, "error", reason=odd).save(odd))
    assert "\x1b" not in text
    assert text.count("[red]:smile:\\x1b[2J[/]") == text.count("smile") > 5


@pytest.mark.parametrize(("baseline", "new"), [("EE", "EE"), ("UU", "PP"), ("PU", "UP"), ("PP", "UU"), ("P", "F")])
def test_studies_with_little_to_compare(tmp_path, printed, baseline, new):
    results = Study(tmp_path).outcomes("baseline", baseline).outcomes("new", new).save()
    text = printed(results)
    verdict = "ruled out" if "U" in new and "P" in baseline else "inconclusive"
    assert f"new: {verdict}" in text
    assert "nan" not in text
    assert verdict in write_report(results).read_text()


def test_a_study_stopped_before_its_first_trial(tmp_path, printed):
    study = Study(tmp_path).outcomes("baseline", "PP").outcomes("new", "PP")
    study.save()
    for path in study.writer.folder.glob("**/attempts/*"):
        path.unlink()
    assert "4 trials did not run" in printed(load(tmp_path))
    assert "4 trials missing" in write_report(load(tmp_path)).read_text()


def test_one_variant_needs_no_heavy_library(tmp_path):
    Study(tmp_path, scope=SCRIPT).outcomes("baseline", "PF", steps=[step()]).save()
    code = f"""
import sys, evalkit
from evalkit.report.formats import page, terminal
results = evalkit.load({str(tmp_path)!r})
before = set(sys.modules)
terminal.print_comparison(results), page.write_report(results)
heavy = {{"scipy", "matplotlib", "pandas", "mcp", "hydra"}}
sys.exit(", ".join(heavy & set(sys.modules) - ({{"pandas"}} & before)) or 0)"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_a_variant_that_is_worse_everywhere_does_not_list_every_tag(tmp_path, capsys):
    study = Study(tmp_path)
    for task in range(24):
        for repeat in range(4):
            for variant, passed in {"baseline": True, "alike": True, "broken": False}.items():
                study.trial(variant, f"t{task}", "passed" if passed else "failed", repeat, tags=[f"kind-{task % 3}"])
    study.save()
    terminal.print_comparison(load(tmp_path))
    assert "tasks tagged" not in capsys.readouterr().out


def test_a_terminal_without_unicode_gets_the_decision(tmp_path):
    Study(tmp_path).outcomes("baseline", "PP").outcomes("new", "PF").save()
    command = ["env", "PYTHONIOENCODING=ascii", sys.executable, "-m", "evalkit", "compare", f"--results={tmp_path}"]
    assert "Keep baseline" in subprocess.check_output(command, text=True)
