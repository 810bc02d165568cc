"""The examples of docs/extending.md, as they are written there."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import ModelServer, Raw
from tests.support.trials import column

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
FILES = dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = re.findall(r"```sh\n(.*?) +# (.*?)\n```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def _example_files(project, monkeypatch):
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.fixture
def own_provider():
    """Speaks the format of the page's wire, and gives its address."""

    def decide(path, request):
        calls = (
            [] if request.body["messages"][1:] else [{"id": "1", "name": "send", "arguments": '{"python": "6 * 7"}'}]
        )
        said = f"ANSWER: {request.body['messages'][-1]['content']}"
        return Raw({"text": said, "calls": calls, "tokens_in": 9000, "tokens_out": 9})

    with ModelServer("compatible", None) as server:
        server.decide = decide
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.mark.suite
@pytest.mark.parametrize(("command", "says"), COMMANDS, ids=[command[-25:] for command, _ in COMMANDS])
def test_each_example_does_what_its_comment_says(cli, capsys, own_provider, command, says):
    program, *arguments = shlex.split(command.replace("\\\n", "").replace("http://localhost:8080", own_provider))
    if program == "python":
        runpy.run_path(*arguments)
        assert capsys.readouterr() == (f"{says}\n", "")
    else:
        status, printed = cli(*arguments)
        assert (status, says in printed) == (0, True), printed
        assert "passed" in column(evalkit.load(), "status")


@pytest.mark.suite
def test_a_driver_of_ones_own_is_swept_and_must_not_change(run, project):
    results = run("tasks=tasks.yaml", "driver=calculator", "driver.language=python,sql", "study=s")
    assert results.rows("SELECT driver, passed, sql_calls FROM trials ORDER BY 1") == [
        {"driver": "calculator language=python", "passed": True, "sql_calls": 0},
        {"driver": "calculator language=sql", "passed": True, "sql_calls": 1},
    ]
    with (project / "my_driver.py").open("a") as file:
        file.write("# changed\n")
    with pytest.raises(EvalkitError, match="driver calculator language=python: source"):
        run("study=s")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("driver=calculator driver.langauge=sql", "Did you mean language?"),
        ("driver.executable=x", "scripted has no such option"),
        ("driver._target_=my_driver.Gone", "Cannot load my_driver.Gone"),
        ("driver._target_=my_launcher.OneByOne", "is not a driver"),
        ("server._target_=my_driver.Calculator", "is not a server"),
        ("server=oracle server.say=1", "Did you mean says?"),
    ],
)
def test_a_wrong_class_or_option_is_named(cli, settings, message):
    status, printed = cli("tasks=tasks.yaml", *settings.split())
    assert (status, message in printed) == (2, True), printed
