import pytest


def test_the_scaffold_runs_and_compares_two_descriptions(cli, run):
    status, printed = cli("init")
    assert status == 0
    assert "evalkit +experiment=mine\n" in printed
    results = run("+experiment=mine")
    assert list(results.trials.status) == ["passed", "passed"]
    assert results.variants.presentation.str.contains("Run Python or SQL on the files").sum() == 1


def test_nothing_is_overwritten(cli, project):
    cli("init", "trial-2")
    (tasks := project / "experiments/suites/trial-2/tasks.yaml").write_text("edited")
    status, printed = cli("init", "trial-2")
    assert (status, tasks.read_text()) == (0, "edited")
    assert "wrote" not in printed


@pytest.mark.parametrize("name", ["core", "minimal", "hide_timeout", "generated", "../up", "a,b"])
def test_a_name_that_would_hide_or_break_something_is_refused(cli, project, name):
    assert cli("init", name)[0] == 2
    assert list(project.iterdir()) == []
