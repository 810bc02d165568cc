import sys

import pytest

from evalkit.errors import EvalkitError
from tests.servers.projects import DESK, PRICE_TASK, commit, git, plan_of, reads, replies, write
from tests.support.trials import column

pytestmark = pytest.mark.suite

PRICE = "price", {}


@pytest.fixture
def branched(desk):
    """The price is 42 on main, 41 on my-branch, and 40 in the working tree."""
    git(desk, "switch", "--quiet", "--create", "my-branch")
    write(desk / "desk/prices.py", "PRICE = 41")
    commit(desk)
    write(desk / "desk/prices.py", "PRICE = 40")
    return desk


def fingerprint(*settings):
    return plan_of(*DESK, *settings).subjects[0].variant.fingerprint


def test_each_revision_is_built_once_and_runs_its_own_code(branched, tmp_path):
    settings = *DESK, "server.ref=main,my-branch,working-tree", f"server.build=echo built >> {tmp_path}/log"
    before = git(branched, "status", "--short"), git(branched, "worktree", "list")
    plan_of(*settings)
    subjects = plan_of(*settings).subjects
    prices = {subject.label: replies(subject, PRICE) for subject in subjects}
    assert prices == {"main": ["42"], "my-branch": ["41"], "working-tree": ["40"]}
    assert (tmp_path / "log").read_text() == "built\n" * 3
    assert (git(branched, "status", "--short"), git(branched, "worktree", "list")) == before


def test_a_revision_sees_no_other_code_and_no_copy_of_the_answers(branched, home):
    main, _ = plan_of(*DESK, "server.ref=main,my-branch").subjects
    copies = [*home.rglob("prices.py"), *home.rglob("tasks.yaml"), *home.rglob("HEAD"), branched / "desk/prices.py"]
    assert [text for text in reads(main, *copies) if not text.endswith("Error")] == ["PRICE = 42"]


def test_absolute_paths_and_installed_commands_follow_the_revision(branched):
    write(branched / ".venv/pyvenv.cfg", "")
    script = (
        f"#!{sys.executable}\nimport sys; sys.path.append({str(branched)!r})\nfrom desk.__main__ import main\nmain()"
    )
    write(branched / ".venv/bin/desk", script).chmod(0o755)
    commands = f"server.command=[.venv/bin/desk],[desk],[python,{branched}/desk/__main__.py]"
    subjects = plan_of("server=stdio", commands, "server.ref=main", "tasks=tasks.yaml").subjects
    assert [replies(subject, PRICE) for subject in subjects] == [["42"]] * 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([*DESK, "server.ref=mian"], "no branch, tag or commit 'mian'"),
        ([*DESK, "server.ref=main", "server.build=echo oops; exit 3"], "(?s)status 3 for main.*oops"),
        ([DESK[0], "server.command=[cat]", DESK[2], "server.ref=main"], "would have no effect"),
    ],
)
def test_a_revision_that_cannot_run_is_refused(desk, settings, message):
    for _ in range(2):  # a failed build is not taken for a finished one
        with pytest.raises(EvalkitError, match=message):
            plan_of(*settings)


@pytest.mark.parametrize("settings", [[], ["server.ref=working-tree"]])
def test_only_the_servers_own_files_make_a_new_variant(desk, settings):
    first = fingerprint(*settings)
    for name in ("README.md", "conf/variant/a.yaml", "results/format.json", "results/studies/a.json", "report.html"):
        write(desk / name, "{}")
    write(desk / "more.yaml", [PRICE_TASK])
    commit(desk)
    assert fingerprint(*settings) == first
    write(desk / "desk/new.py", "")
    second = fingerprint(*settings)
    write(desk / "desk/prompt.md", "Be brief.")
    commit(desk)
    assert len({first, second, fingerprint(*settings)}) == 3


def test_a_script_at_the_top_counts_only_if_the_server_may_import_it(desk):
    (subject,) = plan_of(*DESK).subjects
    first = fingerprint()
    write(desk / "analysis.py", "import desk")
    assert (fingerprint(), replies(subject, PRICE)) == (first, ["42"])
    write(desk / "desk/prices.py", "from rates import PRICE")
    write(desk / "rates.py", "from taxes import PRICE")
    second = fingerprint()
    write(desk / "taxes.py", "PRICE = 41")
    assert fingerprint() != second
    write(desk / "desk/plugins.py", "import_module(name)")
    third = fingerprint()
    write(desk / "analysis.py", "")
    assert fingerprint() != third


def test_a_script_that_only_the_command_names_counts(desk):
    settings = "server=stdio", "server.command=[python,-m,uvicorn,app:server]", "server.cwd=.", "tasks=tasks.yaml"
    states = set()
    for code in ("server = 1", "server = 2"):
        write(desk / "app.py", code)
        states.add(plan_of(*settings).subjects[0].variant.code)
    assert len(states) == 2


@pytest.mark.parametrize("code", ["PRICE = 1", "PRICE = ("])
def test_code_that_changes_during_a_run_stops_it(desk, code):
    (subject,) = plan_of(*DESK).subjects
    write(desk / "desk/prices.py", code)
    with pytest.raises(EvalkitError, match="code changed while the study ran"):
        replies(subject, PRICE)


def test_a_changed_module_does_not_reuse_results(desk, run):
    run(*DESK, "study=s")
    write(desk / "desk/prices.py", "PRICE = 41")
    commit(desk)
    assert column(run(*DESK, "study=s"), "status") == ["passed", "failed"]


def test_a_call_that_now_crashes_the_server_fails_scripts_and_replays(desk, run):
    run(*DESK, "study=before")
    write(desk / "desk/prices.py", "raise ValueError('no prices')")
    for settings in (["study=scripted"], ["study=replayed", "driver=replay", "replay.study=before"]):
        (trial,) = run(*DESK, *settings).rows("FROM trials")
        assert trial["status"] == "failed"
        assert trial["reason"].endswith("ValueError: no prices")


def test_a_branch_is_compared_with_main_and_gated(branched, write_tasks, run, cli):
    write_tasks(*(PRICE_TASK | {"id": f"price-{n}", "prompt": f"What does item {n} cost?"} for n in range(12)))
    settings = *DESK, "server.ref=main,my-branch", "study=pr"
    assert column(run(*settings), "status", order="variant") == ["passed"] * 12 + ["failed"] * 12
    status, printed = cli("compare", "--study", "pr", "--fail-on-regression")
    assert (status, "my-branch" in printed) == (1, True)

    write(branched / "desk/prices.py", "PRICE = 42  # mended")
    commit(branched)
    assert len(run(*settings).attempts) == 36  # main's are kept
    assert cli("compare", "--study", "pr", "--fail-on-regression")[0] == 0


def test_a_branch_that_was_fetched_into_a_shallow_clone_runs(branched, tmp_path, monkeypatch):
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{branched}", "shallow")
    git(tmp_path / "shallow", "fetch", "--quiet", "--depth=1", "origin", "main:refs/remotes/origin/main")
    monkeypatch.chdir(tmp_path / "shallow")
    assert replies(plan_of(*DESK, "server.ref=origin/main").subjects[0], PRICE) == ["42"]


def test_code_that_changes_while_the_server_starts_stops_the_run(desk):
    write(desk / "desk/__init__.py", "open(__file__, 'a').write('#')\n")
    (subject,) = plan_of(*DESK, "server.sandbox=false").subjects
    with pytest.raises(EvalkitError, match="code changed while the study ran"):
        replies(subject, PRICE)
