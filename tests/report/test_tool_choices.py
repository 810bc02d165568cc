import re

from evalkit.report.formats import terminal
from tests.support.stores import SCRIPT, help_desk


def row(text, section, label):
    return re.split(r"\s{2,}", re.search(rf"^  {re.escape(label)}  +(.*)$", text.split(section)[1], re.MULTILINE)[1])


def test_the_summary_shows_which_tool_is_taken_for_which(tmp_path, capsys):
    terminal.print_comparison(help_desk(tmp_path).save(), details=True)
    text = capsys.readouterr().out
    assert row(text, "Confused tools", "find_ticket → search_articles") == ["9", "0"]
    assert row(text, "Confused tools", "no tool → search_articles") == ["3", "0"]
    assert row(text, "Recall", "find_ticket") == ["25% (3/12)", "100% (12/12)"]
    assert row(text, "Precision", "search_articles") == ["20% (3/15)", "100% (3/3)"]
    assert row(text, "Wrong arguments", "close_ticket.reason") == ["3", "1"]
    assert "100% precision and recall: close_ticket." in text
    assert "No task covers 1 tool: delete_ticket." in text


def test_a_script_chooses_no_tool(tmp_path, capsys):
    terminal.print_comparison(help_desk(tmp_path, scope=SCRIPT).save(), details=True)
    text = capsys.readouterr().out
    assert not re.search("onfused|recall", text)
    assert "No task covers 1 tool: delete_ticket." in text
