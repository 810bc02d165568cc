"""What the writer is asked, and how its reply is read. Both suit a small model: one short request for one text."""

import json
import re
from collections.abc import Sequence

from evalkit.optimize.search import TuningTrial
from evalkit.optimize.wording import Texts, Wording
from evalkit.tasks import Task

SYSTEM = "You write the documentation that an AI agent reads to choose and call tools. You reply with the text alone."

_MOST_TOOLS, _MOST_EXAMPLES, _MOST_MESSAGES = 12, 3, 4


def prompt_for(
    wording: Wording,
    texts: Texts,
    name: str,
    tasks: Sequence[Task],
    failures: Sequence[TuningTrial],
    attempts: Sequence[tuple[str, str]],
    *,
    shorter: bool,
) -> str:
    """`tasks` are the tuning ones. `attempts` pairs an earlier draft with its fault."""
    subject = _subject(wording, name)
    parts = [f"The agent has these tools:\n{_tools(wording, texts, name)}"]
    prompts = {task.id: task.prompt for task in tasks}
    for trial in failures[:_MOST_EXAMPLES]:
        lines = [
            f"User: {_cut(prompts[trial.task], 500)}",
            *_conversation(trial),
            f"What was wrong: {_cut(trial.reason, 300)}",
        ]
        parts.append("The agent failed here:\n" + "\n".join(lines))
    # A failure may only show what the tool is not for.
    tool = wording.places[name].tool
    if tool and (uses := [f"- {_cut(task.prompt, 200)}" for task in tasks if _needs(task, tool)]):
        heading = f"The tool {wording.tools[tool]['name']} is the right one for requests like these:"
        parts.append("\n".join([heading, *uses[:_MOST_EXAMPLES]]))
    for text, problem in attempts[-2:]:
        parts.append(f"An earlier attempt was not used, because {problem}:\n{_cut(text, 300)}")
    parts.append(f"This is {subject} now:\n<text>\n{texts[name]}\n</text>")
    if shorter:
        aim = "Make it much shorter, and keep all that the agent needs."
    else:
        aim = "Make clear what it is for and when to use it, so that the agent avoids such failures."
    rules = "Be brief and general. Do not quote the user's requests or their answers. Reply with the new text alone."
    parts.append(f"Rewrite {subject}. {aim} {rules}")
    return "\n\n".join(parts)


def text_in(reply: str) -> str:
    """Without the reasoning, introduction, tags, fence or quotes that models put around it."""
    text = reply.rpartition("</think>")[2].strip()
    if tagged := re.findall(r"<text>(.*?)(?:</text>|\Z)", text, re.DOTALL):
        text = tagged[-1].strip()
    introduction = (
        r"\A(sure|here|(the )?(new|rewritten|revised|improved|updated|shorter) (text|description|version))\b[^\n:]*:\s*"
    )
    text = re.sub(introduction, "", text.removesuffix("</text>"), flags=re.IGNORECASE).strip()
    if wrapped := re.fullmatch(r'```\w*\n((?:(?!```).)*)```|"([^"]*)"', text, re.DOTALL):
        text = (wrapped[1] or wrapped[2] or "").strip()
    return text


def _subject(wording: Wording, name: str) -> str:
    place = wording.places[name]
    if place.tool is None:
        return "the introduction to all the tools"
    tool = f"the tool {wording.tools[place.tool]['name']}"
    if place.parameter:
        return f"the description of the parameter {'.'.join(place.parameter)} of {tool}"
    return f"the description of {tool}"


def _needs(task: Task, tool: str) -> bool:
    return any(call.tool == tool for named in task.named_calls() if named.key != "not_called" for call in named.calls)


def _tools(wording: Wording, texts: Texts, name: str) -> str:
    """The tool in question first, since a long list is cut."""
    lines = []
    for own in sorted(wording.tools, key=lambda own: own != wording.places[name].tool)[:_MOST_TOOLS]:
        tool = wording.tools[own]
        parameters = _cut(", ".join(tool["inputSchema"].get("properties", {})), 100)
        description = _cut(texts.get(f"{own}.description", tool.get("description")), 150)
        lines.append(f"- {tool['name']}({parameters}): {description}")
    return "\n".join(lines)


def _conversation(trial: TuningTrial) -> list[str]:
    """Its start and its end."""
    lines = []
    for message in json.loads(trial.transcript or "[]"):
        if message["role"] in ("assistant", "tool"):
            calls = [f"calls {call.get('tool')} with {call.get('arguments')}" for call in message.get("calls") or ()]
            speaker = "Agent" if message["role"] == "assistant" else "Tool"
            lines.append(f"{speaker}: {_cut(' '.join([*calls, message.get('text') or '']), 250)}")
    half = _MOST_MESSAGES // 2
    return lines if len(lines) <= _MOST_MESSAGES else [*lines[:half], "…", *lines[-half:]]


def _cut(text: str | None, most: int) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= most else f"{line[:most]}…"
