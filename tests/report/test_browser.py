import io
import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import evalkit
from benchmarks.large_store import write_store
from evalkit.report.page import write_report
from tests.support.stores import Study, presentation, step

pytestmark = pytest.mark.browser


@pytest.fixture
def visit():
    """Opens a report offline. Any script error, refusal by its policy or request for another file fails the test."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    faults = []

    def call(path):
        with_address = path.as_uri()
        page.on("request", lambda sent: sent.url.startswith((with_address, "data:")) or faults.append(sent.url))
        page.goto(with_address)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        yield call
        browser.close()
    assert faults == []


@pytest.fixture
def real_report(project, write_tasks):
    look = {"send": {"python": "import time; print('early'); time.sleep(0.1)", "timeout_ms": 20000}}
    tasks = write_tasks(
        {"id": "add", "prompt": "Add.", "check": {"number": 2}, "scripts": [[{"send": {"python": "1 + 1"}}]]},
        {"id": "peek", "prompt": "Look early.", "check": {"contains": "early"}, "scripts": [[look]]},
    )
    evalkit.run(tasks, "hide=none,timeout_ms", "driver=replay", "study=real")
    return project / "results/studies/real/report.html"


def test_one_click_leads_from_a_real_sweeps_verdict_to_the_transcript_that_explains_it(real_report, visit):
    page = visit(real_report)
    expect(page.locator(".card")).to_be_in_viewport()
    page.select_option(".task", label="add")
    page.locator(".card").get_by_role("link", name="peek").click()
    left, right = page.locator(".trial").all()
    expect(left.locator(".result")).to_contain_text("early")
    expect(right.locator(".rejected_hidden")).to_contain_text("timeout_ms")
    expect(right).to_be_in_viewport()
    assert page.locator("img.plot").evaluate_all("plots => plots.map(plot => plot.naturalWidth > 0)") == [True] * 3


def test_a_square_opens_the_repeats_that_differ_with_their_plots(tmp_path, visit):
    Image.new("RGB", (7, 5)).save(picture := io.BytesIO(), "png")
    steps = [
        step(output="for people", display_only=True, images=[{"media_type": "image/png", "data": picture.getvalue()}])
    ]
    messages = [
        {"role": "assistant", "text": "Plotting.", "calls": [{"tool": "send", "arguments": "{not json"}]},
        {"role": "tool", "tool": "send", "text": "Shown.", "step": 1},
    ]
    study = Study(tmp_path)
    for model in ("first", "second"):
        for variant, repeats in {"baseline": ["PF", "PP", "PP"], "b": ["PP"] * 3, "c": ["PP", "PF", "PF"]}.items():
            for repeat, letters in enumerate(repeats):
                study.outcomes(
                    variant, letters, repeat, model=model, answer=model, steps=steps, transcript=json.dumps(messages)
                )
    page = visit(write_report(study.save()))
    page.locator(".grid").nth(1).get_by_role("link", name="1/3").click()

    left, right = page.locator("#viewer-1 .pane").all()
    expect(right.locator(".variant")).to_have_value("c")
    expect(left.locator(".repeat")).to_have_value("repeat 1: passed")
    expect(right.locator(".repeat")).to_have_value("repeat 1: failed")
    for text in ("{not json", "for people", "not given to the model", "second"):
        expect(right).to_contain_text(text)
    expect(right.locator("img")).to_have_js_property("naturalWidth", 7)
    right.locator(".repeat").select_option(index=0)
    expect(right.locator(".badge")).to_have_text("passed")


def test_text_stays_text(tmp_path, visit):
    odd = '"></script></pre><u id="markup">{{ 1 + 1 }}</u>'
    call = {"tool": odd, "arguments": json.dumps({odd: odd})}
    messages = [{"role": "assistant", "text": odd, "reasoning": odd, "calls": [call]}, {"role": "tool", "text": odd}]
    study = Study(tmp_path).variant("baseline").variant(odd, presentation(odd))
    study.writer.add("definitions", [{"kind": "task", "name": odd, "parts": json.dumps({"prompt": odd})}])
    study.trial("baseline", odd, model=odd, answer=odd, steps=[step(output=odd, **call)])
    study.trial(odd, odd, "unsupported", model=odd, reason=odd, transcript=json.dumps(messages))
    page = visit(write_report(study.save(odd)))
    for place in ("h1", ".card h3", ".findings", ".grid tbody", ".diff summary", ".prompt", ".answer", ".assistant"):
        expect(page.locator(place)).to_contain_text(odd)
    assert page.locator("#markup").count() == 0


def test_ten_thousand_trials_make_a_small_page_that_holds_them_all(tmp_path, visit):
    write_store(tmp_path, 10_000)
    path = write_report(evalkit.load(tmp_path))
    page = visit(path)
    page.locator(".grid a").last.click()
    expect(page.locator(".pane .repeat option")).to_have_count(10)
    assert page.locator("script[id^=packed]").count() == 250
    assert path.stat().st_size < 5_000_000
    assert page.locator("*").count() < 10_000
