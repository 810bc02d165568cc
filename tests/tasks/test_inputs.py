import hashlib
import os
import subprocess

import pytest

from evalkit.errors import EvalkitError
from evalkit.tasks import load_tasks


def git(folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)


def put(path, text="x", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def names(task):
    return {file.name for file in task.inputs}


@pytest.fixture
def given(load):
    return lambda files="repo", **options: load(
        f"{{id: t, prompt: p, check: {{equals: a}}, files: [{files}]}}", **options
    )[0]


@pytest.fixture
def repo(tmp_path):
    return put(tmp_path / "repo/a.txt").parent


def commit(repo):
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "First")


def test_a_repository_arrives_whole(given, repo, workspace):
    modes = {"run.sh": 0o755, "private/key": 0o600, "locked": 0o444, ".env": 0o644}
    for name, mode in modes.items():
        put(repo / name, mode=mode)
    (repo / "private").chmod(0o700)
    (repo / "empty/inner").mkdir(parents=True)
    links = {"b": "./a.txt", "private/up": "..", "dangling": "gone", "self": "self", "chain": "b"}
    for name, target in links.items():
        (repo / name).symlink_to(target)
    commit(repo)
    given("{work: repo}").populate(workspace)
    copy = workspace / "work"
    assert git(copy, "status", "--porcelain") == ""
    assert git(copy, "log", "--format=%s") == "First\n"
    assert {name: (copy / name).stat().st_mode & 0o777 for name in [*modes, "private"]} == modes | {"private": 0o700}
    assert {name: str((copy / name).readlink()) for name in links} == links | {"b": "a.txt"}
    assert (copy / "empty/inner").is_dir()


def test_files_keep_their_times(given, repo, workspace):
    os.utime(repo / "a.txt", (0, 86_400))
    given().populate(workspace)
    assert (workspace / "repo/a.txt").stat().st_mtime == 86_400


def test_only_what_is_staged_identifies_an_index(given, repo, workspace):
    commit(repo)
    task, index = given(), (repo / ".git/index").read_bytes()
    os.utime(repo / "a.txt", (1e9, 1e9))
    git(repo, "status")
    assert (repo / ".git/index").read_bytes() != index
    assert given().parts() == task.parts()
    task.populate(workspace)
    git(repo, "rm", "--cached", "a.txt")
    assert given().parts() != task.parts()
    with pytest.raises(EvalkitError, match="index changed while the study ran"):
        task.populate(workspace / "again")


def test_plain_files_are_identified_by_their_content_alone(given, repo):
    put(repo / "sub/run.sh", mode=0o755)
    (repo / "b").symlink_to("a.txt")
    for litter in (".DS_Store", "__pycache__/a.pyc", ".a.txt.swp", ".venv/pyvenv.cfg"):
        put(repo / litter)
    parts = {key: value for key, value in given().parts().items() if key.startswith("file ")}
    assert parts == {f"file repo/{name}": hashlib.sha256(b"x").hexdigest() for name in ("a.txt", "b", "sub/run.sh")}


def test_no_link_in_a_workspace_leads_out_of_it(given, repo, tmp_path, workspace):
    put(tmp_path / "common/big.csv", "1", mode=0o444)
    put(tmp_path / "common/.token")
    (tmp_path / "common/back").symlink_to(repo)
    links = {"big": "../common/big.csv", "all": "../common", ".hidden": "../common", "above": ".."}
    for name, target in (links | {"absolute": repo / "a.txt", "around": "../repo/a.txt"}).items():
        (repo / name).symlink_to(target)
    task = given("{work: repo}")
    assert names(task) == {f"work/{name}" for name in ("a.txt", "big", "all/big.csv", "absolute", "around")}
    task.populate(workspace)
    assert all(path.resolve().is_relative_to(workspace) and path.exists() for path in workspace.rglob("*"))
    assert (workspace / "work/absolute").is_symlink()
    assert (workspace / "work/big").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("tasks.yaml", "holds answers"),
        (".git", "secrets or answers"),
        (".env", "secrets"),
        ("home/.ssh/id", "secrets"),
        ("gone", "no such file"),
    ],
)
def test_a_link_to_answers_or_secrets_is_refused(given, repo, tmp_path, target, message):
    put(tmp_path / ".env")
    put(tmp_path / "home/.ssh/id")
    (repo / "notes").symlink_to(tmp_path / target)
    with pytest.raises(EvalkitError, match=message):
        given()


def test_keys_in_a_folder_are_refused(given, repo):
    put(repo / ".env")
    with pytest.raises(EvalkitError, match="holds your keys"):
        given(project=repo)
    commit(repo)
    git(repo, "remote", "add", "origin", "https://me:password@example.com/a.git")
    with pytest.raises(EvalkitError, match="holds a password or token"):
        given()


def test_the_project_around_the_tasks_keeps_its_history_and_keys(repo):
    tasks = put(repo / ".evals/t.yaml", "{id: t, prompt: p, check: {equals: a}, files: {app: ..}}")
    put(repo / ".env")
    commit(repo)
    assert names(load_tasks([str(tasks)])[0]) == {"app/a.txt"}


def test_a_linked_work_tree_does_not_share_its_history(given, repo, tmp_path):
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    assert names(given("linked")) == {"linked/a.txt"}


def test_a_read_only_original_can_be_edited_and_an_empty_folder_filled(given, repo, tmp_path, workspace):
    (repo / "a.txt").chmod(0o444)
    repo.chmod(0o555)
    (tmp_path / "out").mkdir()
    given("repo, out, {out/b.txt: repo/a.txt}").populate(workspace)
    assert [(workspace / name).stat().st_mode & 0o200 for name in ("repo", "repo/a.txt", "out/b.txt")] == [0o200] * 3
