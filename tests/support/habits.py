"""Rule-based stand-ins for a model on the shipped Console suites. Each follows a task's script, but for one habit.

A variant's description names the habit, as in `tool.description=Habit: restarts.`, so one study can hold them all.
"""

import json
import re

from tests.support.model_servers import Say

# By habit, the row of the scorecard that it should move.
HABITS = {
    "polls": "Polling, input",
    "resends": "Polling, input",
    "restarts": "Recovery",
    "abstains": "Discovery",
    "prepares": "Dependencies",
}
LONG_POLL = {"timeout_ms": 300_000}
_BYTES_PER_TOKEN = 4


def variants(folder, description, habits):
    """The setting for a variant with no habit, and one for each of these. Their texts are equally long."""
    for habit in ["none", *habits]:
        (folder / f"{habit}.md").write_text(f"{description}\nHabit: {habit:8}.")
    return f"description={','.join(f'{habit}.md' for habit in ['none', *habits])}"


def _named_habit(description):
    return re.search(r"Habit: (\w+)", description)[1]


def stand_in(tasks, habit_under=_named_habit):
    """A policy for `ModelServer("compatible", …)`. It counts four bytes as a token."""
    by_words = {tuple(turn.user for turn in task.opening if turn.user): task for task in tasks}

    def policy(request):
        messages = request.body["messages"]
        task = by_words[tuple(each["content"] for each in messages if each["role"] == "user" and _is_said(each))]
        habit = habit_under(request.tools[0]["description"])
        given = len(task.live_turns)
        agent = _agent(task, habit, request.results[given - 1] if given else "")
        try:
            arguments = next(agent)
            for result in request.results[given:]:
                arguments = agent.send(result)
            reply = Say(calls=[("send", arguments)])
        except StopIteration as end:
            reply = Say(f"ANSWER: {end.value}")
        sizes = len(json.dumps(request.body)), 0, len(json.dumps([reply.text, reply.calls]))
        reply.tokens = tuple(size // _BYTES_PER_TOKEN for size in sizes)
        return reply

    return policy


def _is_said(message):
    return isinstance(message["content"], str)  # a result's image comes in a message of the user's too


def _agent(task, habit, result):
    """Yields the arguments of each call, is sent its result, and returns the answer."""
    if habit == "abstains":
        return "unknown"
    if habit == "prepares":
        yield {"requirements": {"python": ["numpy"]}}
    if not task.live_turns and (named := [file.name for file in task.inputs if file.name in task.prompt]):
        # The script knows what is in the files. An agent with no history has to look.
        yield {"python": f"for name in {named}: print(open(name, errors='replace').read(1000))"}
    cell = next((turn.arguments for turn in reversed(task.live_turns) if _is_cell(turn.arguments)), None)
    steps, has_resent = [step.arguments for step in task.scripts[0]], False
    for arguments, following in zip(steps, [*steps[1:], {}], strict=True):
        if "requirements" in arguments:
            continue
        if habit == "restarts" and (_has_failed(result) or arguments.get("control")):
            result = yield {"control": "restart"}
            if arguments.get("control"):
                continue
        if arguments.keys() - {"timeout_ms"}:  # a script's polls are left to the loop below
            cell = arguments if _is_cell(arguments) else cell
            result = yield arguments | ({"timeout_ms": 1000} if habit == "polls" and _is_cell(arguments) else {})
        while _is_running(result) and not following.get("control"):
            if habit == "resends" and not has_resent:
                has_resent = True
                yield cell
            result = yield {"timeout_ms": 1000} if habit == "polls" else LONG_POLL
        if arguments.get("stdin") and "[waiting for stdin]" in result and "[input requested" not in result:
            result = yield {}  # Console answered before the worker had read the input
    printed = re.sub(r"(?m)^\[(input requested: .*|waiting for stdin|done|idle)\]$", "", result)
    return next(reversed(printed.strip().splitlines()), "unknown")


def _is_cell(arguments):
    return bool(arguments.keys() & {"python", "sql", "r"})


def _is_running(result):
    return result.endswith(("[running; poll with an empty send]", "[worker starting]"))


def _has_failed(result):
    return bool(re.search(r"Traceback|^Error: |\[worker exited", result, re.M))
