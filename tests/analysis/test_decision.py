import json
import re
import shlex
from pathlib import Path

import pytest

import evalkit
from tests.report import studies
from tests.support.model_servers import ModelServer, Say, script
from tests.support.stores import SCRIPT, Study, presentation

ALL, NONE = "P" * 20, "F" * 20


@pytest.fixture
def study(project):
    return Study(project / "results")


def decided(results, **criteria):
    return evalkit.decide(results, **criteria)


def run_next(cli, decision):
    return cli(*shlex.split(decision.next_step.command)[1:])


def repeated(study, outcomes, repeats=4):
    """`outcomes` has, for each variant, its letters and its tokens in a passing and in a failing trial."""
    for repeat in range(repeats):
        for variant, (letters, passing, failing) in outcomes.items():
            for letter, tokens in {"P": passing, "F": failing}.items():
                study.outcomes(variant, re.sub(f"[^{letter}]", "-", letters), repeat, total_tokens=tokens + repeat)
    return study.save()


def test_a_gain_leads_every_output_with_its_size_interval_and_cost(project, cli):
    studies.confused_tools(project / "results")
    printed = cli("compare", "--markdown", "a.md", "--json", "a.json")[1]
    page = Path(cli("report")[1].strip()).read_text()
    first_screens = [
        "\n".join(printed.splitlines()[-6:]),
        "\n".join(Path("a.md").read_text().splitlines()[:10]),
        page.partition("<header")[2].partition("</header>")[0],
    ]
    headline = "Ship clear: it passes more often than baseline."
    for text in first_screens:
        for part in (headline, "+66.7 percentage points", "+47.4 to +85.9 points", "total tokens +5.0%"):
            assert part in text
    assert json.loads(Path("a.json").read_text())["recommendation"]["variant"] == "clear"


@pytest.mark.parametrize(
    ("new", "criteria", "action", "words"),
    [
        ((ALL, 600, 0), {"margin": 0.1}, "ship", "Ship new: it saves 40% of total tokens"),
        ((ALL, 1000, 0), {"margin": 0.1}, "ship", "Safe to ship new"),
        ((ALL, 600, 0), {}, "ship", "Ship new: it saves 40% of total tokens, and is within 5 points"),
        ((ALL, 600, 0), {"metric": "total_tokens"}, "ship", "Ship new: it is lower in total tokens"),
        ((ALL, 1000, 0), {"effect": 0.3}, "keep", "it already passes 80 of 80 trials"),
        ((ALL, 1500, 0), {"metric": "total_tokens"}, "keep", "new is worse in total tokens"),
        ((NONE, 0, 100), {"metric": "total_tokens"}, "keep", "new passes less often"),
        (("FF" + ALL[2:], 1000, 0), {"margin": 0.3}, "keep", "comes from trials that failed or gave up"),
        (("FF" + ALL[2:], 500, 500), {"margin": 0.3}, "open", "saves 50% of total tokens, but it breaks 2 tasks"),
    ],
)
def test_savings(study, new, criteria, action, words):
    found = decided(repeated(study, {"baseline": (ALL, 1000, 0), "new": new}), **criteria)
    assert (found.action, words in found.headline) == (action, True), found.headline
    assert ("gave up" in str(found.grounds)) == (new[0] != ALL and new[1] != 500)


def test_a_sure_loss_within_the_margin_is_named(study):
    results = repeated(study, {"baseline": (ALL, 1000, 0), "new": ("FF" + ALL[2:], 500, 500)})
    assert decided(results, margin=0.3).grounds["Caution"] == "It is worse in pass rate, but by less than the margin."


def test_nothing_is_shipped_while_provisional_and_errors_are_given_once(project, cli):
    study = Study(project / "results").outcomes("baseline", "F" * 8 + "P" * 18).outcomes("new", ALL)
    for number in range(20, 26):
        reason = "Traceback (most recent call last):\n" + f"  in t{number}, /tmp/a{number}b\n" * 50 + "OSError: gone"
        study.trial("new", f"t{number}", "error", reason=reason)
    study.save()
    for text in (cli("compare")[1], cli("compare", "--markdown", "-")[1], Path(cli("report")[1].strip()).read_text()):
        assert (text.count("OSError: gone"), "6 trials ended in error" in text, "Ship" in text) == (1, True, False)
        assert "evalkit study=study" in text


@pytest.mark.parametrize(
    ("shown", "new", "action"),
    [
        (presentation("Run."), "PPPP", "open"),
        (presentation("Run.", hide=["timeout_ms"]), "PPPP", "open"),
        (presentation(), "PPPP", "ship"),  # another revision of the server, which mends a task
        (presentation(), "UPPP", "keep"),
        (presentation(), "FPPP", "keep"),
    ],
)
def test_a_script_ships_nothing_that_a_model_would_read(project, shown, new, action):
    study = Study(project / "results", scope=SCRIPT).variant("baseline").variant("new", shown)
    assert decided(study.outcomes("baseline", "PPPF").outcomes("new", new).save()).action == action


def test_the_model_that_does_worst_decides(project, cli):
    found = decided(studies.several_models(project / "results"))
    assert found.headline == (
        "Keep baseline: terse passes less often under model=small, though it is better under model=large."
    )
    assert "t00 (terse, small, plain, repeat 0)" in run_next(cli, found)[1]


def test_a_wording_that_the_client_cut_away_is_not_shipped(tmp_path, cli):
    found = decided(studies.real_client(tmp_path / "elsewhere"))
    assert found.headline == "Keep baseline: the wording of short never reached the model."
    assert (
        "Of baseline, codex cuts send description from 94 to 40"
        in cli("compare", "--results", str(tmp_path / "elsewhere"))[1]
    )


def test_a_gain_that_rests_on_unread_answers_is_not_shipped(study, cli):
    found = decided(study.outcomes("baseline", NONE, failure="unread_answer").outcomes("new", ALL).save())
    assert (found.action, "failed, unread_answer" in run_next(cli, found)[1]) == ("open", True)


@pytest.mark.parametrize(
    ("command", "tokens", "action"),
    [("optimize", 600, "ship"), ("optimize", 1000, "keep"), ("ablate", 1000, "ship"), ("ablate", 1500, "keep")],
)
def test_a_search_has_to_meet_its_goal(study, command, tokens, action):
    study.writer.add("searches", [{"command": command, "tuning_study": "study-tuning", "started_at": study.now}])
    results = repeated(study, {"baseline": (ALL, 1000, 0), "new": (ALL, tokens, 0)})
    assert decided(results, margin=0.1).action == action


def test_an_unfinished_search_is_resumed_by_its_own_command(study):
    study.writer.add("searches", [{"command": "ablate", "tuning_study": "study-tuning", "started_at": study.now}])
    found = decided(study.outcomes("baseline", "F" * 12).outcomes("new", "P" * 4 + "E" * 8).save())
    assert (found.next_step, "evalkit ablate again, with study=study" in found.grounds["To finish"]) == (None, True)


def test_a_variant_that_fails_the_gate_is_not_shipped(study, cli):
    study.outcomes("baseline", NONE).outcomes("new", ALL[:14] + NONE[:6]).save()
    assert "Ship new" in cli("compare")[1]
    assert "Keep baseline: new fails the gate." in cli("compare", "--min-pass-rate", "0.9")[1]


@pytest.mark.parametrize("kind", [studies.tuning, studies.one_variant, studies.replay])
def test_the_next_command_works_on_a_store_with_an_odd_name(project, cli, kind):
    assert run_next(cli, decided(kind(project / "-my results's")))[0] == 0


@pytest.mark.suite
def test_the_next_commands_lead_from_a_script_to_a_model_and_past_its_budget(project, cli, write_tasks):
    task = {"prompt": "Add.", "check": {"number": 2}, "scripts": [[{"send": {"python": "1 + 1"}}]]}
    cli(write_tasks({"id": "add", **task}), "description=generated,minimal", "study=scripts", "results=kept")
    command = shlex.split(decided(evalkit.load("kept", "scripts")).next_step.command)
    assert command[-3:] == ["driver=model", "model=anthropic", "model.name=NAME"]

    with ModelServer("anthropic", script(Say("ANSWER: 2", tokens=(5000, 0, 1)))) as server:
        prices = ["model.prices.input=0", "model.prices.output=10000", "model.settings.max_tokens=2"]  # a cent a trial
        status, printed = cli(*command[1:-3], *server.settings, *prices, "budget_usd=0.04", "study=model")
        assert status == 0, printed
        found = decided(evalkit.load("kept", "model"))
        more = int(re.match(r"Run (\d+) more trials", found.next_step.purpose)[1])
        status, printed = run_next(cli, found)
        assert (status, len(server.requests)) == (0, 2 + more), printed
