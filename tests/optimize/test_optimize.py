import itertools
import json
import re
import shlex

import pytest

import evalkit
from evalkit.analysis.searches import optimizer_path
from evalkit.errors import EvalkitError
from evalkit.optimize.evolution import Evolution
from evalkit.optimize.search import split
from evalkit.optimize.settings import OptimizeSettings
from evalkit.tasks import Selection, Task, load_tasks
from tests.optimize.worlds import PLANTED, SimulatedSearch, SimulatedWriter, desk, request_of
from tests.support.model_servers import Fail, Say, call, script

PRICES = [f"{group}.prices.{kind}=1" for group in ("model", "writer") for kind in ("input", "output")]


def has_planted_word(description, order):
    return PLANTED in description or order % 4 == 0


def poor_writer():
    """It copies a request, rambles and says nothing, before it hits on the planted word."""
    drafts = iter(
        [
            Say("Use it for: please give me back what I paid for order."),
            Say("And so on", ending="cut_off"),
            Say(""),
            Say("Does things to an order."),
        ]
    )
    counter = itertools.count()

    def write(request):
        if "Rewrite the description of the tool refund" not in request.prompt:
            return Say("Ends an order.")
        return next(drafts, Say(f'Sure, here it is:\n"Pays ${{sum}} back, {PLANTED} style {next(counter)}."'))

    return write


@pytest.mark.suite
def test_a_planted_gain_is_found_confirmed_and_paid_for_once(project, cli):
    with desk(project, has_planted_word, poor_writer()) as (settings, agent, writer):
        command = ["optimize", *settings, *PRICES, "optimize.trials=60", "repeats=3", "study=first"]
        writer.first = [Say("Ends it all."), Fail(400, "no such thing")]
        status, said = cli(*command, "budget_usd=1")
        assert status == 2 and "resume with" in said and "study=first" in said
        status, said = cli(*command)
        assert status == 0, said
        assert "Budget: $1 " in said and "Ship optimized-" in said and "+Pays ${sum} back, zebra" in said

        held_out, tuning = evalkit.load(study="first"), evalkit.load(study="first-tuning")
        assert set(held_out.trials.cluster).isdisjoint(tuning.trials.cluster)
        assert len(tuning.trials) <= 60
        assert len(agent.requests) == len(held_out.trials) + len(tuning.trials)
        assert len(writer.requests) == len(tuning.rows("FROM drafts")) + 1  # and the one that failed
        shown = {f"order-{n}" for request in writer.requests for n in re.findall(r"#(\d+)#", str(request.body))}
        assert shown and shown <= set(tuning.trials.task)
        assert "calls cancel" in writer.requests[0].prompt

        path = optimizer_path(held_out)
        assert (path[0].outcome, path[-1].outcome, path[-1].pass_rate) == ("baseline", "kept", 1)
        assert {"it copies a user's request", "no whole reply came"} <= {step.reason for step in path}
        spent = evalkit.load().rows("SELECT sum(spent_usd) AS usd FROM spending")[0]["usd"]
        drafts = (len(writer.requests) - 1) * 1050 / 1e6
        assert spent == pytest.approx(evalkit.load().trials.cost_usd.sum() + drafts)
        assert f"Spent: ${spent:.4f}" in said

        status, exported = cli(*said.splitlines()[-1].split()[1:])
        assert status == 0 and "+Pays ${sum} back, zebra" in exported

        # Tuning trials give no verdict anywhere.
        assert "better" not in cli("compare", "--study", "first-tuning")[1]
        assert list(evalkit.compare(evalkit.load().trials).study) == ["first"]

        requests = len(agent.requests), len(writer.requests)
        assert cli(*command)[1].splitlines()[-1] == said.splitlines()[-1]
        assert (len(agent.requests), len(writer.requests)) == requests
        status, said = cli(*command, "seed=1")
        assert status == 2 and "What differs: seed" in said

        status, said = cli(*command[:-1], "study=second")
        assert "needs stronger evidence" in said
        assert "at look 2" in cli("compare", "--study", "second", "--details")[1]
        assert "at look" not in cli("compare", "--study", "first", "--details")[1]


@pytest.mark.suite
def test_a_gain_on_the_tuning_tasks_alone_keeps_the_baseline(project, cli):
    tuning = set()

    def is_right(said, n):
        return PLANTED in said if f"order-{n}" in tuning else n % 3 > 0

    with desk(project, is_right, lambda _: Say("A zebra.")) as world:
        tuning |= {task.id for task in load_tasks(["tasks.yaml"], Selection(split="tune"))}
        status, said = cli("optimize", *world[0], "optimize.trials=30", "repeats=1")
    assert status == 0 and "passes 100%" in said
    assert "Keep baseline: the held-out tasks did not confirm optimized-" in said, said
    assert not (project / "conf" / "variant").exists()
    stopped = "Tuning stopped because a wording passed every tuning trial."
    assert stopped in said and any(stopped in page.read_text() for page in project.rglob("report.html"))


@pytest.mark.suite
def test_tokens_are_saved_only_at_no_loss(project, cli):
    drafts = iter(["Too short.", "A zebra."])
    long = "A zebra. " + "It has much more to say. " * 40
    with desk(project, has_planted_word, lambda _: Say(next(drafts, "")), long) as (settings, _, _):
        goal = ["optimize.goal=tokens", "margin=0.2", "optimize.texts=refund.*", "optimize.trials=20"]
        status, said = cli("optimize", *settings, *goal, "repeats=3", "study=short")
    assert status == 0 and "Ship optimized-" in said and "of total tokens, and is within" in said, said
    assert [step.outcome for step in optimizer_path(evalkit.load(study="short"))][:3] == ["baseline", "dropped", "kept"]
    assert "no better than its parent" in optimizer_path(evalkit.load(study="short"))[1].reason
    assert "Ship optimized-" in cli("compare", "--study", "short")[1]
    assert "description: A zebra." in next((project / "conf" / "variant").iterdir()).read_text()


@pytest.mark.suite
def test_tokens_saved_by_giving_up_confirm_nothing(project, cli):
    suite = [Task(f"order-{n}", "", cluster=f"pair-{n // 2}") for n in range(16)]
    given_up = split(suite, 0.5)[1][0].id
    drafts = iter(["Is short."])

    def passes(description, order):
        return description != "Is short." or f"order-{order}" != given_up

    with desk(project, passes, lambda _: Say(next(drafts, "")), "Handles an order. " * 3, effort=5000) as world:
        goal = ["optimize.goal=tokens", "margin=0.4", "optimize.texts=refund.*", "optimize.trials=20"]
        status, said = cli("optimize", *world[0], *goal, "repeats=4")
    assert status == 0 and "Keep baseline" in said, said
    assert "comes from trials that failed or gave up" in said and "Confirmed" not in said


@pytest.mark.suite
def test_a_search_confirms_nothing_that_its_report_leaves_open(project, cli):
    with desk(project, has_planted_word, lambda _: Say("A zebra.")) as (settings, agent, _):
        tasks = [{"id": f"order-{n}", "prompt": request_of(n), "check": {"number": 2}} for n in range(16)]
        (project / "tasks.yaml").write_text(json.dumps(tasks))
        agent.policy = script(
            call("refund"), lambda request: Say("ANSWER: 2" if PLANTED in str(request.tools) else "Either 2 or 3.")
        )
        status, said = cli("optimize", *settings, "optimize.trials=30", "repeats=1", "study=unread")
    headline = "depends on answers that the checks could not read"
    assert status == 0 and headline in said and headline in cli("compare", "--study", "unread")[1], said
    assert "Confirmed" not in said and not (project / "conf" / "variant").exists()


@pytest.mark.suite
def test_the_writer_cannot_spend_past_the_budget(project, cli):
    with desk(project, has_planted_word, poor_writer()) as (settings, _, writer):
        prices = [*PRICES[:2], "writer.prices.input=10000", "writer.prices.output=10000"]
        status, said = cli("optimize", *settings, *prices, "optimize.trials=20", "budget_usd=1")
    assert status == 1 and "budget_usd=1 does not cover its next request" in said
    assert not writer.requests


@pytest.mark.suite
@pytest.mark.parametrize("command", ["optimize", "ablate"])
def test_a_search_that_runs_out_of_money_names_a_budget_that_finishes_it(project, cli, command):
    writer, prices = (poor_writer(), PRICES) if command == "optimize" else (None, PRICES[:2])
    with desk(project, has_planted_word, writer, "Handles an order. It is quick. It is safe.") as (settings, _, _):
        status, said = cli(command, *settings, *prices, f"{command}.trials=64", "repeats=2", "budget_usd=0.004")
        assert status == 1 and "does not cover" in said, said
        status, said = cli(*shlex.split(said.splitlines()[-1])[1:])
    assert status == 0, said


@pytest.mark.suite
def test_trials_in_error_stop_the_search_and_give_no_result(project, cli):
    with desk(project, has_planted_word, poor_writer()) as (settings, agent, writer):
        agent.first = [Say("Hello."), *6 * [Fail(500, "out of order")]]
        status, said = cli("optimize", *settings, "optimize.trials=20", "model.retries=0", "concurrency=1")
    assert status == 1 and "out of order" in said and "no result yet" in said and "Keep" not in said
    assert not writer.requests


def test_tuning_leaves_money_for_the_held_out_trials(tmp_path):
    settings = OptimizeSettings()
    search = SimulatedSearch(0, settings, "Handles an order.", lambda *_: 0.5, tmp_path)
    search.budget_usd, search.held_out_repeats, search.spent_usd = 200, 3, lambda: search.trials  # a dollar each
    search.used_usd = search.spent_usd
    evolution = Evolution(search, settings, SimulatedWriter(0, 0), lambda _: None)
    evolution.finalist()
    assert evolution.stopped == "the rest of the budget is needed for the held-out trials"
    assert len(search.tuning_tasks) < search.trials <= 200 - 2 * 3 * len(search.held_out_tasks)


def verdicts(chance, worlds, trials, folder):
    settings, found = OptimizeSettings(trials=trials), []
    for seed in range(worlds):
        search = SimulatedSearch(seed, settings, "Handles an order.", chance, folder)
        changes = Evolution(search, settings, SimulatedWriter(seed, 0.5), lambda _: None).finalist()
        assert search.trials <= trials
        found.append(search.held_out_verdict(changes) if changes else None)
    return found


@pytest.mark.suite
def test_few_worlds_without_an_effect_get_a_winner(tmp_path):
    found = verdicts(lambda _, ease: 0.2 + 0.6 * ease, 200, 120, tmp_path)
    print("finalists", 200 - found.count(None), "winners", found.count("better"))
    assert found.count(None) < 100  # tuning alone would have named one in most of them
    assert found.count("better") <= 0.05 * 200


@pytest.mark.suite
@pytest.mark.parametrize(("trials", "least"), [(60, 30), (300, 40)])
def test_a_noisy_gain_is_mostly_confirmed(tmp_path, trials, least):
    found = verdicts(lambda text, ease: 0.2 + 0.4 * ease + 0.35 * (PLANTED in text), 50, trials, tmp_path)
    print(trials, "winners", found.count("better"))
    assert found.count("better") >= least


def test_settings_without_an_effect_are_refused(project):
    for setting in ["optimize.trials=60", "ablate.trials=60"]:
        with pytest.raises(EvalkitError, match="has no effect here"):
            evalkit.spec(setting)
    with pytest.raises(EvalkitError, match="writer has no effect here"):
        evalkit.spec("writer=openai", "writer.name=any")


def test_bad_input_is_refused_before_anything_is_stored(project, cli):
    with desk(project, has_planted_word, poor_writer()) as (settings, agent, _):
        for arguments, cause in [
            (settings[:2], "needs a model to write"),
            ([*settings, "margin=0.2"], "only with optimize.goal=tokens"),
            ([*settings, "stop=decided", "repeats=4"], "stop has no effect"),
            ([*settings, "overrides.refund.description=One way,Another way"], "takes no sweep"),
            ([*settings, "optimize.texts=refund.descripton"], "refund.description"),
            ([*settings, "select.ids=order-1"], "cannot be split"),
            ([*settings, *PRICES[:2], "budget_usd=1"], "prices of the writer"),
            ([each for each in settings if not each.startswith(("model", "driver"))], "reads no prose"),
        ]:
            status, said = cli("optimize", *arguments)
            assert status == 2 and cause in said
        status, said = cli("optimize", *settings, "--dry-run")
    assert status == 0 and "at most 300 trials" in said
    assert not agent.requests and not (project / "results").exists()
