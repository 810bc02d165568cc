"""Redis's own MCP server, with about fifty tools: one suite as it comes, merged and behind a search."""

import re

import pytest
import yaml

import evalkit
from tests.backends.test_real_backends import redis  # noqa: F401 (a fixture)
from tests.servers.projects import write
from tests.support.model_servers import ModelServer, Say

pytestmark = pytest.mark.backends

GROUPS = {
    "hash": "hset hget hdel hgetall hexists set_vector_in_hash get_vector_from_hash",
    "list": "lpush rpush lpop rpop lrange llen lrem",
    "sets": "sadd srem smembers zadd zrange zrem",
    "key": "set get delete type expire rename scan_keys scan_all_keys",
    "json": "json_set json_get json_del",
    "stream": "xadd xrange xdel xgroup_create xgroup_destroy xreadgroup xack",
    "channel": "publish subscribe psubscribe read_messages unsubscribe",
    "index": "get_indexes get_index_info get_indexed_keys_number create_vector_index_hash vector_search_hash"
    " hybrid_search",
}
KEY = "{trial}:k"
JOBS = {  # a write, and the read that finds it
    "string": ({"set": {"key": KEY, "value": "heron"}}, {"get": {"key": KEY}}),
    "hash": ({"hset": {"name": KEY, "key": "bird", "value": "heron"}}, {"hget": {"name": KEY, "key": "bird"}}),
    "list": ({"rpush": {"name": KEY, "value": "heron"}}, {"lrange": {"name": KEY, "start": 0, "stop": -1}}),
    "set": ({"sadd": {"name": KEY, "value": "heron"}}, {"smembers": {"name": KEY}}),
    "ranking": ({"zadd": {"key": KEY, "score": 2, "member": "heron"}}, {"zrange": {"key": KEY, "start": 0, "end": 9}}),
    "stream": ({"xadd": {"key": KEY, "fields": {"bird": "heron"}}}, {"xrange": {"key": KEY}}),
}
TASKS = [
    {
        "id": name,
        "prompt": f"Store heron in the {name} {KEY}, and read it back.",
        "check": {"contains": "heron", "in_order": [next(iter(step)) for step in steps], "not_called": "delete"},
        "scripts": [list(steps)],
    }
    for name, steps in JOBS.items()
]


def does_the_job(request):
    """Makes the job's two calls in whichever way the tools are shown, after one search if there is one."""
    job, key = re.search(r"in the (\w+) (\S+),", request.prompt).groups()
    offered, turns = {tool["name"] for tool in request.tools}, []
    for step in JOBS[job]:
        ((tool, arguments),) = step.items()
        arguments = {name: key if value == KEY else value for name, value in arguments.items()}
        if "find_tools" in offered:
            turns += [("find_tools", {"query": tool}), ("call_tool", {"name": tool, "arguments": arguments})]
        elif tool in offered:
            turns.append((tool, arguments))
        else:
            turns.append((next(name for name in GROUPS if tool in GROUPS[name].split()), {"action": tool, **arguments}))
    made = len(request.results)
    return Say(calls=[turns[made]]) if turns[made:] else Say(f"ANSWER: {request.results[-1]}")


def test_one_suite_runs_as_it_comes_merged_and_behind_a_search(cli, project, write_tasks, redis):  # noqa: F811
    merge = {name: {"tools": tools.split()} for name, tools in GROUPS.items()}
    write(project / "conf/variant/merged.yaml", yaml.safe_dump({"merge": merge}))
    write(project / "conf/variant/searched.yaml", "tool_search: true")
    server = "server=stdio", f"server.command=[redis-mcp-server,--host,127.0.0.1,--port,{redis}]", "server.overlap=true"
    with ModelServer("anthropic", does_the_job) as model:
        settings = *server, "variant=baseline,merged,searched", write_tasks(*TASKS), *model.settings[1:]
        status, printed = cli(*settings, "driver=scripted,model")
    print(printed)
    results = evalkit.load()
    assert status == 0
    assert results.rows("SELECT DISTINCT status, calls FROM trials") == [{"status": "passed", "calls": 2}]
    assert len(results.trials) == 2 * 3 * len(TASKS)
    assert len(set(results.calls.groupby("variant").server_tool.agg(frozenset))) == 1
    sizes = results.rows(
        "SELECT variant, json_array_length(presentation, 'tools') AS tools, presentation_bytes FROM variants"
    )
    print(sizes)
    tools = {row["variant"]: row["tools"] for row in sizes}
    assert tools["baseline"] >= 20 > tools["merged"] > tools["searched"] == 2
