import sys

import pytest

from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.servers.base import ServerFault
from evalkit.study.plan import variants_of
from tests.servers.projects import DESK, PRICE_TASK, how_started, plan_of, replies, write
from tests.support.trials import column


def test_the_workspace_and_variables_reach_the_server(desk):
    (subject,) = plan_of(
        "server=stdio",
        "server.command=[python,-m,desk,{workspace},--db={workspace}/a.db,@scope/name,http://a/b?c=1]",
        "server.set_env.DEBUG=true",
        "server.set_env.DATA={workspace}/data",
        "server.set_env.RATE=1.10",
        "tasks=tasks.yaml",
    ).subjects
    started = how_started(subject)
    workspace = started["cwd"]
    assert started["arguments"] == [workspace, f"--db={workspace}/a.db", "@scope/name", "http://a/b?c=1"]
    assert [started["env"][name] for name in ("DEBUG", "DATA", "RATE")] == ["true", f"{workspace}/data", "1.10"]


def test_a_server_starts_where_it_is_told_and_finds_a_src_layout(desk):
    (desk / "server/src").mkdir(parents=True)
    (desk / "desk").rename(desk / "server/src/desk")
    there, here = plan_of(*DESK, "server.cwd=server,{workspace}").subjects
    assert how_started(there)["cwd"] == str(desk / "server")
    with pytest.raises(ServerFault, match=r"started in a trial's workspace.*server\.cwd.*No module named desk"):
        replies(here)


def test_a_server_that_needs_what_the_task_supplies_starts(desk, write_tasks, run):
    write(desk / "start.sh", f'test -f given.txt && test -d made && PYTHONPATH="{desk}" exec {sys.executable} -m desk')
    write(desk / "given.txt", "")
    tasks = write_tasks(PRICE_TASK | {"files": ["given.txt"], "setup": "mkdir made"})
    assert column(run("server=stdio", "server.command=[sh,start.sh]", tasks), "status") == ["passed"]


def test_consoles_tasks_are_not_planned_for_another_server(desk):
    with pytest.raises(EvalkitError, match="needs tasks="):
        plan_of(*DESK[:2])


def test_a_named_variant_sets_its_server(desk):
    write(desk / "conf/variant/loud.yaml", "server: {set_env: {LOUD: true}}")
    write(desk / "conf/variant/other.yaml", "server: {command: [python, -m, desk, other]}")
    write(desk / "conf/variant/remote.yaml", "server: {kind: http, url: 'http://127.0.0.1:1/mcp'}")
    plan = plan_of(*DESK, "variant=baseline,loud,other,remote")
    assert [subject.label for subject in plan.subjects] == ["baseline", "loud", "other", "remote"]
    assert len({subject.variant.server_name for subject in plan.subjects}) == 4
    _, loud, other, remote = plan.subjects
    assert (how_started(loud)["env"]["LOUD"], how_started(other)["arguments"]) == ("true", ["other"])
    assert remote.server.parts() == {"url": "http://127.0.0.1:1/mcp"}
    stored = type(plan.spec).model_validate_json(plan.spec.to_json())
    assert variants_of(stored) == variants_of(plan.spec)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("server.command=[a],[b] label=main,branch", "label and server.command are both swept"),
        ("server.command=[a] server.set_env.API_KEY=abc", "API_KEY is stored, so it must not hold a secret"),
        ("server.command=[a] server.set_env.DB=postgres://me:pw@host/db", "DB is stored, so it must not hold a secret"),
        ("server.command=[a] server.build=make", "server.build needs server.ref"),
        ("server.command=[a] server.sandbox=false server.network=false", "need the sandbox"),
        ("server.command=[a] server.ref=main", "needs a Git repository"),
        ("server.command=[a,{workspace}", r"cannot read '\[a,\{workspace\}'"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(project, settings, message):
    with pytest.raises(EvalkitError, match=message):
        variants_of(compose(["server=stdio", *settings.split()]).spec)
