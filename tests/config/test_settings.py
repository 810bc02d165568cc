import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.study.plan import make_plan, variants_of
from evalkit.support.paths import SHIPPED
from tests.support.trials import task


def variants(*arguments):
    return variants_of(compose(arguments).spec)


def test_the_design_sweep_has_eight_readable_variants(project):
    names = [
        v.name for v in variants("-m", "languages=python,sql", "hide=none,timeout_ms", "description=generated,minimal")
    ]
    assert len(set(names)) == 8
    assert names[0] == "languages=python"
    assert names[-1] == "languages=sql hide=timeout_ms description=minimal"


def test_lists_sweep_beside_names(project):
    assert [v.languages for v in variants("languages=[sql,python],sql")] == [["python", "sql"], ["sql"]]
    assert [v.name for v in variants("languages=sql,[sql,python]")] == ["languages=sql", "baseline"]
    assert [v.hidden for v in variants("hide=none,[stdin,requirements.python]")] == [
        [],
        ["requirements.python", "stdin"],
    ]


@pytest.mark.parametrize("name", ["2026.10", "007", "true", "a,b", "é ü", "${x}", "???", "it's", "a=b", "[x]"])
def test_names_are_taken_as_typed(project, name):
    assert compose([f"study={name}"]).study == name


@given(st.text(st.sampled_from("a é${}?\\'\"[]:,=~#\n"), max_size=12))
@settings(max_examples=25, derandomize=True, deadline=None)
@pytest.mark.suite
def test_inline_prose_stays_text(text):
    prose = "Run " + text.replace(",", ", ")
    assert [v.config["tool"]["description"] for v in variants(f"tool.description={prose}")] == [prose]


def test_text_files_are_verbatim(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    (project / "textes").mkdir()
    (project / "textes" / "é.md").write_bytes("\ufeffCost ${x}, ???\r\n second \r\n\r\n".encode())
    (project / "b.md").write_text("home")
    texts = [v.config["tool"]["description"] for v in variants("description=textes/é.md,~/b.md,empty")]
    assert texts == ["Cost ${x}, ???\n second \n", "home", ""]
    for setting in (
        "description={file: textes/é.md}",
        "description={file:textes/é.md}",
        "description.file=textes/é.md",
    ):
        (variant,) = variants(f"tool.parameters.sql.{setting}")
        assert variant.config["tool"]["parameters"]["sql"] == {"description": texts[0]}


def test_a_name_means_one_text_and_never_a_backup(project):
    (folder := project / "experiments" / "texts" / "description").mkdir(parents=True)
    (folder / "mine.bak").write_text("old")
    (folder / "mine.md").write_text("new")
    assert variants("description=mine")[0].config["tool"]["description"] == "new"
    (folder / "mine.txt").write_text("other")
    with pytest.raises(EvalkitError, match="Rename one"):
        variants("description=mine")


@pytest.mark.parametrize("setting", ["overrides.send.description=buy.md", "tool.instructions=minimal"])
def test_a_texts_name_is_not_sent_in_its_place(project, setting):
    with pytest.raises(EvalkitError, match=setting.replace("=", r"\.file=")):
        variants(setting)


def test_odd_file_names_are_names(project):
    (project / "~old.md").write_text("old")
    (project / "conf" / "variant").mkdir(parents=True)
    (project / "conf" / "variant" / "2024.yaml").write_text("description: ~old.md")
    assert [v.config["tool"] for v in variants("variant=baseline,2024")] == [{}, {"description": "old"}]


def test_the_whole_tool_mapping_sweeps(project):
    swept = variants("tool={description:''},{parameters:{sql:{description:Query}}}")
    assert [v.config["tool"] for v in swept] == [
        {"description": ""},
        {"parameters": {"sql": {"description": "Query"}}},
    ]


@pytest.mark.parametrize("prose", ["At most 1,000 rows.", "Pass [a,b] or f(x,y).", "Use one, [two] or {three}."])
def test_commas_in_prose_do_not_sweep(project, prose):
    assert [v.config["tool"]["description"] for v in variants(f"tool.description={prose}")] == [prose]


def write_experiment(project, text):
    (project / "conf" / "experiment").mkdir(parents=True)
    (project / "conf" / "experiment" / "mine.yaml").write_text(f"# @package _global_\n{text}")
    return "+experiment=mine"


def test_an_experiment_as_people_write_it(project):
    text = "exclude: [{languages: [sql, python], hide: stdin}]\nhydra:\n  sweeper:\n    params:\n"
    text += "      languages: '[python,sql], sql'\n      hide: none, stdin"
    names = [v.name for v in variants(write_experiment(project, text))]
    assert names == ["baseline", "languages=sql", "languages=sql hide=stdin"]


@pytest.mark.parametrize("start", ["\ufeff# @package _global_\r\n", "# A note\n# @package _global_\n", ""])
def test_an_experiment_needs_no_exact_first_line(project, start):
    argument = write_experiment(project, "")
    (project / "conf" / "experiment" / "mine.yaml").write_bytes(f"{start}hide: stdin\r\n".encode())
    assert variants(argument)[0].hidden == ["stdin"]


def test_a_text_left_at_its_default_can_be_excluded(project):
    argument = write_experiment(project, "exclude: [{description: generated, hide: stdin}]")
    assert [v.name for v in variants(argument, "hide=none,stdin")] == ["baseline"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("server: stdio", "override /server: stdio"),
        ("hydra: {sweeper: {params: {hide: [none, stdin]}}}", "as A,B"),
        ("- hide: stdin", "mine.yaml must hold settings"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expanded"),
    ],
    ids=lambda value: value[:20],
)
def test_an_experiment_that_would_be_misread_is_refused(project, text, message):
    with pytest.raises(EvalkitError, match=message):
        variants(write_experiment(project, text))


def test_a_base_config_keeps_its_languages_and_fits_others(project):
    tool = "{description: Mine., parameters: {r: {description: R.}, stdin: {enabled: false}}}"
    (project / "mine.yaml").write_text(f"languages: [r, python, sql]\ntool: {tool}")
    base, narrow = variants("server.config=mine.yaml", "languages=null,sql")
    assert (base.name, base.languages, base.description) == ("baseline", ["r", "python", "sql"], "config")
    assert list(narrow.config["tool"]["parameters"]) == ["stdin"]
    assert variants("server.config=mine.yaml", "description=generated")[0].name == "description=generated"
    with pytest.raises(EvalkitError, match="hides stdin already"):
        variants("server.config=mine.yaml", "hide=none,stdin")


def test_a_parameter_named_value_takes_a_text_file(project):
    (project / "v.md").write_text("Text.")
    (variant,) = variants("overrides.send.parameters.value.description={file:v.md}")
    assert variant.overrides["send"].parameters["value"].description == "Text."


@pytest.mark.parametrize(
    "arguments",
    [
        "server=stdio server.command=[true,--api-key,hunter2]",
        "server=stdio server.command=[env,MY_TOKEN=hunter2,true]",
        "server=http server.url=http://127.0.0.1:1/mcp?access_token=hunter2",
        "server=http server.url=http://127.0.0.1:1/mcp server.headers.Key=ghp_hunter2hunter2hunter2",
    ],
)
def test_a_pasted_secret_is_neither_stored_nor_echoed(cli, project, arguments):
    status, printed = cli(*arguments.split())
    assert (status, list(project.iterdir())) == (2, [])
    assert "Bad setting" in printed
    assert "hunter2" not in printed


def test_the_users_conf_comes_first_but_cannot_shadow_the_defaults(project):
    (project / "conf" / "variant").mkdir(parents=True)
    (project / "conf" / "config.yaml").write_text("learning_rate: 0.1")
    (project / "conf" / "variant" / "terse.yaml").write_text("# @package _global_\nhide: stdin")
    assert variants("variant=terse")[0].hidden == ["stdin"]
    with pytest.raises(EvalkitError, match="disagree about hide"):
        variants("variant=terse", "hide=none,stdin")


def test_the_command_line_overrides_an_experiments_axis(project):
    assert [v.name for v in variants("+experiment=hide_timeout", "hide=none,stdin")] == ["baseline", "hide=stdin"]


def test_an_experiment_excludes_combinations(project):
    names = [v.name.removeprefix("description=") for v in variants("+experiment=descriptions")]
    assert names == ["baseline", "minimal", "operational", "behavioural", "empty", "terse"]


@pytest.mark.parametrize("name", [path.stem for path in sorted((SHIPPED / "conf" / "experiment").glob("*.yaml"))])
@pytest.mark.suite
def test_every_experiment_plans(project, monkeypatch, name):
    (project / "mcp-server-memory").touch(0o755)  # a plan finds the program, and does not start it
    monkeypatch.setenv("PATH", str(project), prepend=":")
    plan = make_plan(compose([f"+experiment={name}"]).spec, project / "results", "s")
    assert len(plan.subjects) > 1
    assert plan.spec.question.endswith("?")


def test_order_is_seeded_and_keeps_a_tasks_variants_together(project):
    def order(seed):
        plan = make_plan(
            compose(["+experiment=hide_timeout", "repeats=2", f"seed={seed}"]).spec, project / "results", "s"
        )
        return [(slot.task.id, slot.repeat, slot.arm.subject.label) for slot in plan.slots()]

    first = order(0)
    assert first == order(0) != order(1)
    assert sorted(first) == sorted(order(1))
    assert all(one[:2] == other[:2] for one, other in zip(first[::2], first[1::2], strict=True))
    assert {label for *_, label in first[::2]} == {"baseline", "hide=timeout_ms"}


def test_swept_model_settings_get_labels_of_their_own(project):
    model = ["driver=model", "model=compatible", "model.name=m", "model.base_url=http://127.0.0.1:1/v1"]
    plan = make_plan(compose([*model, "model.settings.temperature=0,0.7"]).spec, project / "results", "s")
    assert [arm.model for arm in plan.arms] == ["m temperature=0", "m temperature=0.7"]
    plan = make_plan(
        compose([*model[:-1], "model.base_url=http://127.0.0.1:1,http://127.0.0.1:2"]).spec, project / "results", "s"
    )
    assert [arm.model for arm in plan.arms] == ["m base_url=http://127.0.0.1:1", "m base_url=http://127.0.0.1:2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hdie=stdin", "unknown key 'hdie'. Did you mean hide?"),
        ("limits.second=3", "Did you mean seconds?"),
        ("hide=timeout", "Did you mean timeout_ms?"),
        ("hide=requirements.pyton", "Did you mean python?"),
        ("hide=stdin.x", "stdin"),
        ("languages=julia", "julia"),
        ("languages=[]", "languages"),
        ("languages=sql tool.parameters.python.description=x", "Add python to languages"),
        ("tool.descriptoin=x", "descriptoin"),
        ("description=minimla", "Did you mean minimal?"),
        ("description=gone.md", "'gone.md' is neither a file"),
        ("description=minimal tool.description=x", "disagree about tool.description"),
        ("description=generated tool.description=x", "disagree about tool.description"),
        ("hide=stdin tool.parameters.stdin.enabled=true", "disagree about tool.parameters.stdin.enabled"),
        ("variant=terse description=empty", "disagree about description"),
        ("hide=stdin hide=control", "given twice"),
        ("variant=ters", "Did you mean terse?"),
        ("+experiment=hide_timeot", "Did you mean hide_timeout?"),
        ("hydra/launcher=slrm", "Did you mean slurm?"),
        ("tasks=gone.yaml", "gone.yaml"),
        ("repeats=0", "repeats"),
        ("repeats=1,2", "cannot be swept"),
        ("repeats=999999", "past the limit"),
        ("seed=range(1,1000000000)", "more than 500"),
        ("driver=model", "needs a model"),
        ("model.name=m", "choose a provider"),
        ("model=openai model.name=m", "Add driver=model"),
        ("server=stdio", "needs server.command"),
        ("server=stdio server.command=[true]", "needs tasks=FILE"),
        ("server=stdio server.command=[no-such-program] tasks=core", "cannot find the program"),
        ("server=stdio server.command=[true] tasks=core hide=x", "a setting of Console"),
        ("server.python=gone", "not a venv"),
        ("languages=r server.r=gone", "conda-forge"),
        ("hide=[stdin", "brackets"),
        ("results=.", "folder of its own"),
        ("baseline=none-such", "no variant is labelled"),
        ("compre", "Did you mean compare?"),
        ("--dryrun", "Did you mean --dry-run?"),
    ],
)
def test_bad_input_gets_one_message_and_runs_nothing(cli, project, arguments, message):
    status, printed = cli(*arguments.split())
    assert status == 2
    assert message in printed
    assert printed.count("evalkit: ") == 1
    assert list(project.iterdir()) == []


def test_a_dry_run_prints_the_plan_and_stores_nothing(cli, project, write_tasks):
    status, printed = cli("--dry-run", write_tasks(task()), "description=generated,minimal", "repeats=3")
    assert status == 0
    assert "2 variants × 1 task × 3 repeats = 6 trials" in printed
    assert "a script reads no prose" in printed
    assert "evalkit tasks=tasks.yaml description=generated,minimal repeats=3 driver=model" in printed
    assert not (project / "results").exists()


def test_help_teaches_evalkit(cli):
    status, printed = cli("--help")
    assert status == 0
    assert "+experiment=hide_timeout" in printed
    assert "Powered by Hydra" not in printed
