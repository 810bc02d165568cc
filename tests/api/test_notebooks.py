import re
import subprocess
import sys
from pathlib import Path

import pytest
import statsmodels.formula.api as smf

import evalkit
from evalkit.support.paths import SHIPPED
from tests.support.model_servers import ModelServer, Say, call, script
from tests.support.stores import Study


def test_list_columns_work_with_groupby_formulas_and_csv(tmp_path):
    study = Study(tmp_path).outcomes("baseline", "PFF", languages=["python"], hidden=[])
    trials = study.outcomes("new", "PPF", languages=["python", "sql"], hidden=["timeout_ms"]).save().trials
    assert trials.groupby(["languages", "hidden"]).passed.sum().tolist() == [1, 2]
    assert smf.ols("passed ~ C(languages)", trials.astype({"passed": int})).fit().params.iloc[1] == pytest.approx(1 / 3)
    assert trials[["languages", "hidden"]].to_csv(index=False).split()[1:3] == ["python,none", "python+sql,timeout_ms"]
    assert ("sql" in trials.languages[1], len(trials.explode("languages"))) == (True, 9)


@pytest.mark.suite
def test_transcripts_grades_searches_and_measures_of_ones_own(run, cli, write_tasks, project):
    (project / "checks.py").write_text("def words(reply): return {'passed': True, 'words': len(reply.split())}")
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"function": "checks.py:words"}})
    with ModelServer("compatible", script(call("peek", id=1), Say("It is open."))) as server:
        results = run("server=helpdesk", tasks, "tool_order=advertised,sorted", *server.settings)
    assert results.transcripts.role.tolist()[:5] == ["system", "user", "assistant", "tool", "assistant"]
    assert (results.grades.check.tolist(), results.trials.metrics.tolist()) == (["function"] * 2, [{"words": 3}] * 2)
    assert len(cli("show", "--list", "--search=cannot LOG in")[1].splitlines()) == 2
    assert "Words on these tasks" in cli("compare", "--metric=words", "--better=lower")[1]
    assert evalkit.compare(results, metric="words", better="lower")["mean"].tolist() == [3]
    assert max(len(repr(each)) for each in (evalkit.spec("hide=none,timeout_ms"), evalkit.Study("s", "/r"))) < 60


def test_a_driver_and_a_server_report_measures(run, write_tasks, project):
    (project / "measuring.py").write_text("""
from tests.support.quick import Answer, Driver, Idle
class Server(Idle):
    def behaviour(self, calls): return {"rows_read": 7, "polls": 2}
class Agent(Driver):
    async def drive(self, trial):
        trial.metrics.update(effort=0.5, mood="fine")
        return Answer("1")
""")
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"number": 1}})
    (trial,) = run("server._target_=measuring.Server", "driver._target_=measuring.Agent", tasks).trials.itertuples()
    assert (trial.metrics, trial.polls, "mood" in trial.reason) == ({"rows_read": 7, "effort": 0.5}, 2, True)


@pytest.mark.suite
def test_the_docs_examples_pass_mypy_and_a_misspelt_keyword_does_not(tmp_path):
    for page in [SHIPPED / "README.md", *(SHIPPED / "docs").glob("*.md")]:
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)):
            (tmp_path / f"{page.stem.replace('-', '_')}_{number}.py").write_text(f"import evalkit\n{code}")
    slips = ["evalkit.plots.grid(evalkit.load(), metrik='a')", "evalkit.spec().replace(repeets=2)", "evalkit.lod()"]
    (tmp_path / "slips.py").write_text("\n".join(["import evalkit", *slips]))
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--allow-untyped-defs",
        "--allow-untyped-calls",
        *map(str, tmp_path.iterdir()),
    ]
    said = subprocess.run(command, cwd=SHIPPED, capture_output=True, text=True).stdout
    faults = [Path(line.split(": error")[0]).name for line in said.splitlines() if ": error" in line]
    assert faults == ["slips.py:2", "slips.py:3", "slips.py:4"], said
