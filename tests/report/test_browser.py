import io
import json
import re
import shlex
import shutil
from itertools import product

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import evalkit
from benchmarks.large_store import write_store
from evalkit.report.formats import transcripts
from evalkit.report.formats.page import write_report
from tests.explain.test_causes import WORLDS, study_of
from tests.logs.records import assistant, call, session, user, write
from tests.report import studies
from tests.support.stores import Study, help_desk, presentation, step

pytestmark = pytest.mark.browser

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
expect.set_options(timeout=30_000)


@pytest.fixture
def visit():
    """Opens a report offline. Any script error, refusal by its policy or request for another file fails the test."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    faults = []

    def call(path, fragment="", viewport=DESKTOP, **options):
        page = browser.new_page(offline=True, viewport=viewport, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "data:")) or faults.append(sent.url))
        page.goto(path.as_uri() + fragment)
        expect(page.locator(".trial .badge").first).to_be_visible()
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield call
        browser.close()
    assert faults == []


def shown_trials(page):
    return page.locator(".pane:visible .trial > p > code")


def open_transcripts(page, link):
    """Returns the ids of the trials that the link opens."""
    link.click()
    expect(page.locator("#transcripts h2")).to_be_focused()
    return shown_trials(page).all_text_contents()


def fragment(page):
    return "#" + page.url.partition("#")[2]


@pytest.mark.parametrize("kind", studies.KINDS)
def test_each_kind_of_report_fits_a_phone_and_its_links_survive_reload_and_back(tmp_path, visit, kind):
    path = write_report(kind(tmp_path))
    page = visit(path, viewport=PHONE)
    expect(page.locator(".recommendation")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    boxes = "all => all.map(each => each.getBoundingClientRect()).filter(box => box.left < 0 || box.right > innerWidth)"
    assert page.locator(".dot, .ticks span, .badge").evaluate_all(boxes) == []
    assert not re.search(
        r"\b(nan|None|undefined|null|inf)\b",
        page.locator("main > :not(#trials, #transcripts)").evaluate_all(
            "all => all.map(each => each.innerText).join()"
        ),
    )

    first = open_transcripts(page, page.locator(".grid a").first)
    last = open_transcripts(page, page.locator(".grid td:not(.out) a").last)
    assert not set(first) & set(last)
    expect(page.locator(".pane.focus .badge")).to_be_in_viewport()
    expect(shown_trials(visit(path, fragment(page)))).to_have_text(last)
    page.reload()
    expect(shown_trials(page)).to_have_text(last)
    page.go_back()
    expect(shown_trials(page)).to_have_text(first)
    page.go_forward()
    expect(shown_trials(page)).to_have_text(last)
    page.goto("data:text/plain,another page")
    page.go_back()
    expect(shown_trials(page)).to_have_text(last)


def test_one_click_leads_from_a_real_sweeps_verdict_to_the_transcript_that_explains_it(project, write_tasks, visit):
    look = {"send": {"python": "import time; print('early'); time.sleep(0.1)", "timeout_ms": 20000}}
    tasks = write_tasks(
        {"id": "add", "prompt": "Add.", "check": {"number": 2}, "scripts": [[{"send": {"python": "1 + 1"}}]]},
        {"id": "peek", "prompt": "Look early.", "check": {"contains": "early"}, "scripts": [[look]]},
    )
    evalkit.run(tasks, "hide=none,timeout_ms", "driver=replay", "study=real")
    page = visit(project / "results/studies/real/report.html")
    expect(page.locator("h1")).to_have_text("Keep baseline: hide=timeout_ms loses 1 task.")
    expect(page.locator(".lint")).to_contain_text("hide=timeout_ms: the schema of send has")
    page.get_by_role("searchbox").fill("look early.")  # a script's prompt is in no message
    expect(page.locator(".list a")).to_have_text(["peek", "peek"])
    page.select_option("[name=task]", label="add")
    open_transcripts(page, page.locator(".card").get_by_role("link", name="peek"))
    left, right = page.locator(".trial").all()
    expect(left.locator(".result")).to_contain_text("early")
    expect(left.locator(".grade")).to_contain_text("check 1, contains: passed")
    expect(right.locator(".rejected_hidden")).to_contain_text("timeout_ms")
    expect(right).to_be_in_viewport()


def test_a_square_opens_its_failure_and_each_pane_keeps_its_choice(tmp_path, visit):
    path = write_report(studies.margin(tmp_path))
    page = visit(path)
    left, right = page.locator(".pane").all()
    for square, pane, repeat in [("t00, baseline", left, "1"), ("t00, terse", right, "2")]:  # both pass 3 of 4
        open_transcripts(page, page.get_by_role("link", name=f"{square}: passed 3 of 4"))
        expect(pane.locator(".repeat")).to_have_value(repeat)
        expect(pane.locator(".badge")).to_have_text("failed: wrong answer")
    expect(right.get_by_text("KeyError: 'the end'")).to_be_in_viewport(ratio=1)

    left.locator(".repeat").select_option("3")
    expect(page.locator("a.link")).to_have_attribute("href", re.compile("left_repeat=3"))
    right.locator(".variant").select_option("baseline")
    expect(right.locator(".repeat")).to_have_value("1")
    expect(left.locator(".repeat")).to_have_value("3")
    chosen = shown_trials(page).all_text_contents()
    page.get_by_role("link", name="Tasks").click()
    open_transcripts(page, page.get_by_role("link", name="Transcripts"))
    page.reload()
    expect(shown_trials(page)).to_have_text(chosen)


def test_every_count_opens_as_many_trials_as_evalkit_show_lists(project, visit, cli):
    page = visit(write_report(help_desk(project / "results").save()))
    links = page.locator(".numbers a").all()
    assert len(links) > 25
    for link in links:
        trials = int(re.findall(r"\d+", link.text_content())[-1])
        link.click()
        expect(page.locator("#trials h2")).to_be_focused()
        expect(page.locator(".count")).to_have_text(re.compile(f"^{trials} trials?$"))
        command = shlex.split(page.locator("#trials .command").text_content())
        assert len(cli(*command[1:])[1].splitlines()) == trials, command


def test_the_list_is_searched_and_back_returns_to_it(tmp_path, visit):
    page = visit(write_report(studies.confused_tools(tmp_path)), "#trials?variant=baseline")
    page.get_by_label("Kind", exact=False).first.select_option("wrong_tool")
    page.get_by_role("searchbox").press_sequentially("THANKS")
    expect(page.locator(".list li")).to_have_count(3)
    open_transcripts(page, page.locator(".list a").last)
    expect(page.locator(".pane.focus .repeat")).to_have_value("2")
    page.go_back()
    page.reload()
    expect(page.locator(".list li")).to_have_count(3)
    expect(page.get_by_role("searchbox")).to_have_value("THANKS")
    page.get_by_role("link", name="Clear the filters").click()
    expect(page.locator(".count")).to_have_text("42 trials")
    page.get_by_role("searchbox").fill("wrong arguments")
    expect(page.locator(".count")).to_have_text("4 trials")
    page.get_by_role("searchbox").fill(shown_trials(page).first.text_content()[:8])
    expect(page.locator(".count")).to_have_text("1 trial")


def test_back_undoes_the_first_filter_of_a_list_that_was_scrolled_to(tmp_path, visit):
    page = visit(write_report(studies.confused_tools(tmp_path)))
    search = page.get_by_role("searchbox")
    search.scroll_into_view_if_needed()
    search.press_sequentially("thanks")
    expect(page.locator(".count")).to_have_text("6 trials")
    page.go_back()
    expect(page.locator(".count")).to_have_text("42 trials")
    expect(search).to_be_in_viewport()


def test_a_link_opens_the_change_or_the_failure_that_it_names(tmp_path, visit):
    study = Study(tmp_path)
    for repeat in range(7):
        study.outcomes("baseline", "PF" if repeat == 3 else "FF", repeat).outcomes(
            "new", "PP" if repeat else "FF", repeat
        )
    page = visit(write_report(study.save()))
    open_transcripts(page, page.locator(".card").get_by_role("link", name="t00"))
    expect(page.locator(".pane > h3")).to_have_text(["baseline", "new"])
    expect(page.locator(".pane .badge")).to_have_text(["failed", "passed"])
    open_transcripts(page, page.get_by_role("link", name="t01, new: passed 6 of 7"))  # the baseline never passes
    expect(page.locator(".pane.focus .badge")).to_have_text("failed")


def test_a_wide_table_shows_two_variants_on_a_phone_and_keeps_its_row_names(tmp_path, visit):
    page = visit(write_report(studies.many_variants(tmp_path)), viewport=PHONE)
    for table in (page.locator("#figures .scroll").first, page.locator("#tasks .scroll")):
        row = table.locator("tbody tr:not(.section)").first.locator("> *")
        row.first.scroll_into_view_if_needed()
        expect(row.nth(2)).to_be_in_viewport(ratio=0.9)
        row.last.scroll_into_view_if_needed()
        expect(row.nth(1)).not_to_be_in_viewport()
        expect(row.first).to_be_in_viewport(ratio=0.9)


def test_a_search_with_no_winner_says_why_it_stopped_and_why_a_step_was_dropped(tmp_path, visit):
    study = Study(tmp_path, "search-tuning").outcomes("baseline", "PPFF").outcomes("draft", "PFFF")
    search = {"command": "optimize", "tuning_study": study.name, "started_at": study.now}
    study.writer.add("searches", [search | {"stopped": "its trials ran out"}])
    ran = {"changes": [], "tasks": 4, "pass_rate": 0.5, "trials_used": 8}
    steps = [{"step": 0, "outcome": "baseline"}, {"step": 1, "outcome": "dropped", "reason": "it did no better"}]
    study.writer.add("steps", [ran | each for each in steps])
    page = visit(write_report(study.save()), viewport=PHONE)
    expect(page.locator(".recommendation")).to_contain_text("No wording has been compared on the held-out tasks.")
    expect(page.locator("#tuning")).to_contain_text("Tuning stopped because its trials ran out.")
    expect(page.locator(".step summary").last).to_contain_text("Reason: it did no better")
    expect(page.locator("#tuning")).not_to_contain_text("winner")


def test_imported_logs_give_a_decision_on_a_phones_first_screen_and_their_transcripts(project, visit, cli):
    rows = ["variant,task,passed,log"]
    for variant, task in product(["old", "new"], range(24)):
        tool, passed = ("purge", False) if variant == "old" and task > 5 else ("close", True)
        records = [user("Close it."), *call(tool), assistant("Closed.")]
        write(project / f"{variant}{task}.jsonl", session(*records))
        rows.append(f"{variant},t{task},{passed},{variant}{task}.jsonl")
    (project / "runs.csv").write_text("\n".join(rows))
    assert cli("import", "--runs", "runs.csv")[0] == 0
    page = visit(write_report(evalkit.load(study="runs")), viewport=PHONE)
    expect(page.locator("h1")).to_contain_text("Ship new")
    expect(page.locator(".recommendation")).to_be_in_viewport(ratio=1)
    expect(page.locator(".recommendation dt")).to_contain_text(["Why", "Cost"])
    expect(page.locator("#presentations")).to_have_count(0)  # logs do not say what was presented
    open_transcripts(page, page.locator(".grid a").first)
    expect(page.locator(".pane.focus .call")).to_contain_text("purge")


def test_the_grid_is_one_tab_stop_and_focus_stays_clear_of_the_headers(tmp_path, visit):
    page = visit(write_report(studies.many_variants(tmp_path)))
    squares = page.locator(".grid a")
    assert len(set(squares.evaluate_all("all => all.map(each => each.ariaLabel)"))) == 12 * 33
    squares.last.focus()
    is_on_top = """() => {
        const box = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(box.left + box.width / 2, box.top + 2) === document.activeElement;
    }"""
    for key in ["ArrowUp"] * 33 + ["ArrowLeft"] * 12:
        page.keyboard.press(key)
        assert page.evaluate(is_on_top)
    expect(squares.first).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".grid :focus")).to_have_count(0)


def test_dark_mode_and_provisional_verdicts(tmp_path, visit):
    study = Study(tmp_path).outcomes("baseline", "P" * 12 + "F" * 12).outcomes("bad", "F" * 24)
    path = write_report(study.outcomes("good", "P" * 14 + "-" * 10).save())  # ten trials could change the decision
    colours = "each => ['color', 'backgroundColor'].map(name => parseInt(getComputedStyle(each)[name].slice(4)))"
    for scheme in ("light", "dark"):
        page = visit(path, color_scheme=scheme)
        ink, paper = page.locator("body").evaluate(colours)
        assert (ink > paper) == (scheme == "dark")
        badges = page.locator(".recap .badge.provisional")
        assert len(set(badges.evaluate_all("all => all.map(each => getComputedStyle(each).color)"))) == 2
    page.get_by_role("link", name="missing, good: 10").click()
    expect(page.locator(".list li")).to_have_text([re.compile(f"t{task}.*missing") for task in range(14, 24)])


def test_texts_are_shown_whole_with_what_a_client_or_a_search_did_to_them(tmp_path, visit):
    page = visit(write_report(studies.search(tmp_path / "search")))
    expect(page.locator("#presentations .halves pre:visible")).to_have_text([studies.LONG, studies.SHORT])
    expect(page.locator("#tuning .scatter").first.locator(".dot")).to_have_text(["0", "2"])
    expect(page.locator(".step summary").nth(1)).to_contain_text("It quotes an answer.")
    expect(page.locator(".marked .hurts s")).to_have_text("Never poll.")

    page = visit(write_report(studies.real_client(tmp_path / "client")))
    page.locator(".cut > summary").click()
    expect(page.locator(".cut .halves pre:visible")).to_have_text([studies.LONG, studies.LONG[:40]])


def test_a_transcript_has_its_plots_and_its_judged_checks(tmp_path, visit):
    Image.new("RGB", (7, 5)).save(picture := io.BytesIO(), "png")
    images = [{"media_type": "image/png", "data": picture.getvalue()}]
    messages = [
        {"role": "assistant", "text": "Plotting.", "calls": [{"tool": "send", "arguments": "{not json"}]},
        {"role": "tool", "tool": "send", "text": "Shown.", "step": 1},
    ]
    study = Study(tmp_path).trial(
        "baseline",
        "plot",
        steps=[step(output="for people", display_only=True, images=images)],
        transcript=json.dumps(messages),
        grades=[{"number": 1, "check": "rubric", "passed": True, "reason": "Clear.", "judge": "big", "critical": True}],
    )
    pane = visit(write_report(study.save())).locator(".pane:visible")
    for text in (
        "{not json",
        "for people",
        "not given to the model",
        "rubric: passed · critical · model-judged by big",
    ):
        expect(pane).to_contain_text(text)
    expect(pane.locator("img")).to_have_js_property("naturalWidth", 7)


def test_text_stays_text(project, visit, cli):
    odd = '"></script></pre><u id="markup">{{ 1 + 1 }}</u> \'a\' #?&=%20+'
    call = {"tool": odd, "arguments": json.dumps({odd: odd})}
    messages = [{"role": "assistant", "text": odd, "reasoning": odd, "calls": [call]}, {"role": "tool", "text": odd}]
    study = Study(project / "results").variant("baseline").variant(odd, presentation(odd))
    study.writer.add("definitions", [{"kind": "task", "name": odd, "parts": json.dumps({"prompt": odd})}])
    study.trial("baseline", odd, model=odd, answer=odd, steps=[step(output=odd, **call)])
    study.trial(odd, odd, "unsupported", model=odd, reason=odd, tags=[odd], transcript=json.dumps(messages))
    page = visit(write_report(study.save(odd)))
    open_transcripts(page, page.locator(".grid a").last)
    places = "h1, .question, .card h3, .findings, .grid tbody, .diff > summary, .list, .prompt, .answer, .assistant"
    for place in places.split(", "):
        expect(page.locator(place)).to_contain_text(odd)
    assert page.locator("#markup").count() == 0
    page.locator("#failures .numbers a").last.click()
    expect(page.locator(".count")).to_have_text("1 trial")
    assert cli(*shlex.split(page.locator("#trials .command").text_content())[1:])[0] == 0


def test_ten_thousand_trials_make_a_small_page_that_holds_them_all(tmp_path, visit):
    write_store(tmp_path, 10_000)
    path = write_report(evalkit.load(tmp_path))
    page = visit(path)
    open_transcripts(page, page.locator(".grid a").last)
    expect(page.locator(".pane .repeat option")).to_have_count(10)
    expect(page.locator(".count")).to_have_text("10,000 trials")
    assert page.locator("script[id^=packed]").count() == 250
    assert path.stat().st_size < 6_000_000
    assert page.locator("*").count() < 10_000


def test_a_page_that_lacks_a_trial_says_so_and_gives_the_command(project, visit, cli, monkeypatch):
    monkeypatch.setattr(transcripts, "MOST_TRIALS", 2)
    page = visit(write_report(Study(project / "results").outcomes("baseline", "FFPP").save()))
    expect(page.locator(".partial")).to_contain_text("2 of 4 trials")
    open_transcripts(page, page.locator(".grid a").last)
    command = page.locator(".pane:visible .command").text_content()
    assert cli(*shlex.split(command)[1:])[1].startswith("t03 (baseline")


def test_harms_changed_results_reused_trials_and_interactions_are_shown(tmp_path, visit):
    page = visit(write_report(studies.harmed(tmp_path / "harmed")))
    expect(page.locator("h1")).to_contain_text("but it is worse on the tasks tagged poll")
    expect(page.locator("#overview")).to_contain_text("48 trials of baseline are reused from earlier")
    expect(page.locator("#presentations .halves").last.locator("pre")).to_have_text(['[{"id": 7}]', "id\n7"])
    page = visit(write_report(studies.two_models_factorial(tmp_path / "factorial")))
    expect(page.locator("#decision")).to_contain_text(re.compile(r"Depends\s*hide=timeout_ms is"))


def test_errors_under_all_models_are_one_click_away(tmp_path, visit):
    study = Study(tmp_path).outcomes("baseline", "PPE").outcomes("new", "PPP")
    study.outcomes("baseline", "PEE", model="big").outcomes("new", "PPP", model="big")
    page = visit(write_report(study.save()))
    page.get_by_role("link", name="See the trials in error").click()
    expect(page.locator(".list li")).to_have_count(3)


def test_back_returns_to_the_row_that_was_opened(tmp_path, visit):
    page = visit(write_report(studies.confused_tools(tmp_path)), "#trials?")
    page.locator("#trials .more").click()
    open_transcripts(page, row := page.locator(".list a").nth(35))
    page.go_back()
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()


def test_a_cause_opens_its_trials_and_its_example(tmp_path, visit):
    results = study_of(tmp_path, WORLDS["called:purge"])
    page, (cause,) = visit(write_report(results)), evalkit.load(tmp_path).causes.itertuples()
    page.locator("#why").get_by_role("link", name=f"{cause.shown} under new").click()
    expect(page.locator("#trials .count")).to_have_text(f"{cause.shown} trials")
    assert cause.trials[1] in open_transcripts(page, page.locator("#why code a").last)
