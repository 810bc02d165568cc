import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import evalkit
from evalkit.report.formats import transcripts
from evalkit.report.formats.page import write_report
from tests.report import studies
from tests.support.stores import SCRIPT, Study, help_desk, presentation, step

ODD = "<i>$\\bad{$ 漢"


@pytest.fixture
def results(tmp_path):
    study = Study(tmp_path).variant("baseline").variant(ODD, presentation("Run a <cell>."))
    study.outcomes("baseline", "PPPP", total_tokens=900, python_calls=2)
    return study.outcomes(ODD, "PPFU", total_tokens=500, sql_calls=1).save("Is <b> better?")


def test_the_report_is_in_the_study_and_in_order(results, cli):
    status, text = cli("report", "--results", str(results.root), "--margin", "0.1")
    path = results.root / "studies/study/report.html"
    assert (status, text) == (0, f"{path}\n")
    page = path.read_text()
    order = [
        "overview",
        "verdicts",
        "why",
        "failures",
        "figures",
        "differences",
        "tasks",
        "presentations",
        "trials",
        "transcripts",
    ]
    assert re.findall(r'<section id="(\w+)"', page) == order
    assert re.findall(r'<th scope="row">(\w+)', page) == ["t03", "t02", "t00", "t01"]
    assert "<ins>&lt;" in page
    assert not re.search(r"<i>|<b>|https?:", page)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", ["differences", "tradeoff", "grid", "behaviour"])
def test_plots_show_labels_as_they_are(results, name):
    plot = getattr(evalkit.plots, name)(results)
    plot.savefig(results.root / "plot.png")  # as a user would, under Matplotlib's own settings
    assert f"{ODD} (ruled out)" in ElementTree.fromstring(plot._repr_svg_()).itertext()


def test_plots_draw_the_numbers_of_the_comparison(results):
    (row,) = evalkit.compare(results.trials).itertuples()
    _, interval, point = evalkit.plots.differences(results).axes[0].lines
    assert [*point.get_xdata(), *interval.get_xdata()] == pytest.approx(
        [100 * row.difference, 100 * row.suite_low, 100 * row.suite_high]
    )
    points = [line.get_xydata()[0].tolist() for line in evalkit.plots.tradeoff(results).axes[0].lines[1::2]]
    assert points == [[900, 1], [500, 0.5]]  # the unsupported task counts against its variant


def test_no_plot_of_what_a_script_cannot_measure(tmp_path):
    study = Study(tmp_path, scope=SCRIPT).variant("baseline").variant("short", presentation("Run."))
    with pytest.raises(evalkit.EvalkitError, match="nothing to show"):
        evalkit.plots.differences(study.outcomes("baseline", "PP").outcomes("short", "PP").save())


def test_past_its_size_the_page_keeps_the_most_telling_transcripts(tmp_path, monkeypatch):
    results = Study(tmp_path).outcomes("baseline", "PPPPFP", steps=[step()]).save()
    whole = re.findall(r'id="packed-0-(\d)">(.*)<', write_report(results).read_text())
    monkeypatch.setattr(transcripts, "MOST_BYTES", len(whole[0][1]) + 10)
    page = write_report(results).read_text()
    assert (len(whole), re.findall(r'id="packed-0-(\d)"', page)) == (6, ["4"])


def test_a_help_desk_has_nothing_of_console(tmp_path):
    study = help_desk(tmp_path)
    for trial in study.pending:
        trial.update(python_calls=0, short_polls=0, restarts=0, turns=1)
    results = study.save()
    page = write_report(results).read_text()
    assert ("<td>turns" in page, re.findall("language|Python calls|polls|restarts", page)) == (True, [])
    drawn = [label.get_text() for label in evalkit.plots.behaviour(results).axes[0].get_yticklabels()]
    assert sorted(drawn) == ["calls find_ticket", "calls search_articles"]


def test_results_display_in_a_notebook(results):
    results = evalkit.load(results.root)
    assert "&lt;i&gt;" in results._repr_html_()
    assert "It could not run 1 task" in results._repr_html_()
    Study(results.root, "<other>").outcomes("baseline", "P").save()
    assert "<td>&lt;other&gt;</td>" in evalkit.load(results.root)._repr_html_()


@pytest.mark.parametrize("name", ["differences", "tradeoff", "grid", "behaviour", "interaction"])
@pytest.mark.suite
def test_plots_take_axes_a_frame_and_a_metric(tmp_path, name):
    trials = studies.two_models_factorial(tmp_path).trials
    plot, figure = getattr(evalkit.plots, name), Figure()
    assert plot(trials, ax=figure.subplots()) is figure
    assert (len(figure.axes), figure.axes[0].has_data()) == (1, True)
    assert plot(trials, metric="polls").svg() != plot(trials).svg()


def test_the_interaction_plot_chooses_the_settings_that_interact(tmp_path):
    (axes,) = evalkit.plots.interaction(studies.two_models_factorial(tmp_path)).axes
    assert {axes.get_xlabel(), axes.lines[0].get_label().partition("=")[0]} == {"hide", "languages"}
    assert len(axes.collections) == len(axes.lines) == 4  # with their intervals


def test_the_differences_plot_has_a_legend_and_ticks_that_stand_apart(tmp_path):
    figure = evalkit.plots.differences(studies.factorial(tmp_path), margin=0.1)
    figure.draw_without_rendering()
    assert {"not settled", "margin"} <= {text.get_text() for text in figure.axes[-1].get_legend().get_texts()}
    for axes in figure.axes:
        assert not any(a.overlaps(b) for a, b in pairwise(each.get_window_extent() for each in axes.get_xticklabels()))


def test_variants_at_one_place_share_a_dot_and_legends_keep_a_decimal(tmp_path):
    study = Study(tmp_path).outcomes("baseline", "PPPPPPPF", total_tokens=900)
    page = write_report(study.outcomes("twin", "FPPPPPPP", total_tokens=905).save()).read_text()
    assert re.findall(r'<b class="dot"[^>]*>(.*?)</b>', page) == ["1,2"]
    assert re.findall(r"([\d.]+%) at 90", page) == ["87.5%", "87.5%"]


def test_a_trial_in_error_is_not_a_lost_task(tmp_path):
    page = write_report(Study(tmp_path).outcomes("baseline", "PPP").outcomes("new", "PEU").save()).read_text()
    assert re.findall(r"\d+ lost", page) == ["1 lost"]  # the unsupported one


def test_results_have_a_frame_for_each_part_of_the_store(results):
    assert list(results.runs.question) == ["Is <b> better?"]
    assert {"spent_usd", "prompt", "sent"} <= {*results.spending, *results.tasks, *results.sent}
