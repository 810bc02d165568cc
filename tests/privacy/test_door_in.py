"""What may enter a workspace or a prompt. tests/tasks/test_inputs.py has more on a task's folders."""

import shutil
from pathlib import Path

import pytest

from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.study.plan import make_plan, variants_of
from evalkit.variants.companions import prompt_for

TASK = {"id": "t", "prompt": "Add up.", "check": {"equals": "4711"}}
KEY = "API_KEY=Zq7xK2mW9vB4nT8cR1yH6jL3pD5sF0gA"
SKILL = "---\nname: mine\ndescription: Adds.\n---\n"


@pytest.fixture
def put(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.parent / "home"))

    def write(name, text="x"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
        return project / name

    return write


@pytest.fixture
def plan(project):
    return lambda *settings: make_plan(compose(["server=shell", *settings]).spec, project / "results", "s")


@pytest.fixture
def private(put, project, write_tasks):
    write_tasks(TASK)
    put(".env", "DATABASE=a name that says nothing")
    shutil.copy(project / "tasks.yaml", project / "notes.txt")
    shutil.copy(project / ".env", project / "settings.txt")
    for name in ("tasks.yaml~", ".env.local", "sub/.env", "sub/.ssh/id", ".git/HEAD", "../home/.config/gh/hosts.yml"):
        put(name)
    put("../home/.codex/auth.json", '{"access_token": "Zq7xK2mW9vB4nT8cR1yH6jL3pD5sF0gA"}')
    put("old/format.json"), put("old/studies/s/report.html")


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("tasks.yaml", "holds answers"),
        ("tasks.yaml~", "holds answers"),
        ("notes.txt", "is a copy of .* holds answers"),
        (".env.local", "secrets"),
        ("settings.txt", "is a copy of .* holds your keys"),
        ("sub/.env", "may hold secrets"),
        ("sub/.ssh/id", "may hold secrets"),
        (".git/HEAD", "Git history"),
        ("/proc/self/environ", "secrets"),
        ("old/studies/s/report.html", "in the store"),
        ("../home/.config/gh/hosts.yml", "holds your keys"),
        ("../home/.codex/auth.json", "holds a password or token"),
    ],
)
def test_a_task_and_a_variant_are_refused_the_same_files(private, plan, write_tasks, path, why):
    with pytest.raises(EvalkitError, match=f"files would give the agent .*{why}"):
        plan("tasks=tasks.yaml", f"files='{path}'")
    other = write_tasks(TASK | {"id": "u", "files": [path]}, name="other.yaml")
    with pytest.raises(EvalkitError, match=f"files would give the agent .*{why}"):
        plan(f"{other},tasks.yaml")


@pytest.mark.parametrize("target", [".env", "tasks.yaml"])
@pytest.mark.parametrize("setting", ["skills=mine", "files=mine", "system.file=mine/link", "instructions=mine/link"])
def test_a_link_does_not_get_past_the_door(private, put, plan, project, setting, target):
    put("mine/SKILL.md", SKILL)
    (project / "mine/link").symlink_to(project / target)
    with pytest.raises(EvalkitError, match=f"would give the agent {project / target} by the link"):
        plan("tasks=tasks.yaml", setting)


def test_a_variant_is_refused_a_private_folder_whose_files_look_harmless(private, plan):
    with pytest.raises(EvalkitError, match="may hold secrets"):
        plan("tasks=tasks.yaml", "files=sub/.ssh")


@pytest.mark.parametrize("tasks", ["mine/tests/t.yaml", "mine/tests", "mine/t.yaml"])
def test_the_tasks_in_a_skill_stay_behind(put, plan, write_tasks, project, tasks):
    put("mine/SKILL.md", SKILL), put("mine/scripts/add.py"), put("mine/.hidden"), put("mine/evals/evals.json")
    write_tasks(TASK, name=tasks if tasks.endswith(".yaml") else f"{tasks}/t.yaml")
    if "tests" in tasks:
        (project / "mine/table.csv").symlink_to(put("mine/tests/expected.csv"))
    planned = plan(f"tasks={tasks}", "skills=mine")
    assert list(planned.subjects[0].variant.files) == [
        f".agents/skills/mine/{n}" for n in ("SKILL.md", "scripts/add.py")
    ]
    assert variants_of(planned.spec) == [planned.subjects[0].variant]


def test_a_skill_is_not_silently_left_without_its_script(put, plan, write_tasks):
    put("mine/SKILL.md", SKILL), put("mine/scripts/add.py", "def check(answer): return answer == '4711'")
    with pytest.raises(EvalkitError, match=r"skills would give the agent .*add.py, which holds answers"):
        plan(write_tasks(TASK | {"check": {"function": "mine/scripts/add.py:check"}}), "skills=mine")


def test_a_folders_own_env_file_arrives_unless_it_holds_a_real_key(put, plan, write_tasks):
    tasks = write_tasks(TASK | {"files": ["app", ".env.example"]})
    put("app/.env", "API_KEY=changeme\nDEBUG=1"), put(".env.example", "API_KEY=")
    assert [file.name for file in plan(tasks).tasks[0].inputs] == ["app/.env", ".env.example"]
    put("app/.env", KEY)
    with pytest.raises(EvalkitError, match="holds a password or token"):
        plan(tasks)


@pytest.mark.parametrize("folder", [".claude/skills/mine", ".config/opencode/skills/mine"])
def test_a_skill_may_come_from_a_clients_folder(put, plan, write_tasks, folder):
    put(f"../home/{folder}/SKILL.md", SKILL)
    assert plan(write_tasks(TASK), f"skills=~/{folder}").subjects[0].variant.files


def test_a_server_gets_no_private_file_as_an_argument(write_tasks, cli):
    status, said = cli(write_tasks(TASK), "server=stdio", "server.command=[cat,tasks.yaml]")
    assert (status, "server.command would give the agent" in said) == (2, True), said


def test_a_saved_tool_list_is_checked_too(private):
    with pytest.raises(EvalkitError, match=r"server\.tools would give the agent"):
        make_plan(compose(["tasks=tasks.yaml", "server=mocked", "server.tools=notes.txt"]).spec, Path("results"), "s")


def test_a_tasks_folder_is_not_walked_into_credentials(private, put, plan, write_tasks, project):
    (put("data/a.csv").parent / "keys").symlink_to(project / "sub/.ssh")
    for folder in ("sub/.ssh", "data"):
        with pytest.raises(EvalkitError, match=r"give the agent \S+\.ssh[ ,]"):
            plan(write_tasks(TASK | {"files": [folder]}))


def test_a_replay_gets_no_private_file(private, put, cli):
    call = '{"event": "tool_call", "call_id": 1, "request": {"name": "send", "arguments": {"python": "1"}}}'
    status, said = cli("driver=replay", f"replay.recording={put('log.jsonl', call)}", "replay.files=log.jsonl")
    assert (status, "replay.files would give the agent" in said) == (2, True), said


def test_a_skill_is_listed_as_clients_list_it():
    files = {
        ".agents/skills/unnamed/SKILL.md": "---\ndescription: Adds.\n---",
        ".agents/skills/manual/SKILL.md": "---\ndescription: Deploys.\ndisable-model-invocation: true\n---",
    }
    assert (
        prompt_for({"files": files})
        == "Skills:\n- unnamed: Adds. (read .agents/skills/unnamed/SKILL.md before you use it)"
    )
