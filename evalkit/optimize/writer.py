"""The model that `writer=` names. It pays from the tuning study's budget, and each of its replies is stored."""

import json
import re
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio

from evalkit.blame import RULES, Event, Incident
from evalkit.drivers.model.assistant import Assistant
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.money.estimate import refuse_unpriced
from evalkit.money.meter import open_budget
from evalkit.optimize.search import SearchUnfinished
from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import Texts, Wording
from evalkit.redaction import redact
from evalkit.store.progress import stored_rows
from evalkit.store.writer import Row, StudyWriter
from evalkit.support.background import run_async, stopping_on_signals
from evalkit.support.thinking import after_thinking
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
    """The prompt for redrafting one text. `attempts` pairs each earlier draft with why it was not used."""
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
    """The draft in a reply, without the reasoning, introduction, tags, fence, quotes or farewell around it."""
    text = after_thinking(reply)
    if tagged := re.findall(r"<text>(.*?)(?:</text>|\Z)", text, re.DOTALL):
        text = tagged[-1].strip()
    introduction = (
        r"\A(sure|here|(the )?(new|rewritten|revised|improved|updated|shorter) (text|description|version))\b[^\n:]*:\s*"
    )
    text = re.sub(introduction, "", text.removesuffix("</text>"), flags=re.IGNORECASE).strip()
    if wrapped := re.match(r'```\w*\n(.*)```|"([^"]*)"(?=\Z|\n\n)', text, re.DOTALL):
        return (wrapped[1] or wrapped[2] or "").strip()
    return re.sub(r"(?i)\n+(?:let me know|(?:I )?hope (?:this|that|it) helps|would you like me)\b.*\Z", "", text)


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
    """A list of the tools for the prompt. The one being redrafted comes first, since a long list is cut."""
    lines = []
    for own in sorted(wording.tools, key=lambda own: own != wording.places[name].tool)[:_MOST_TOOLS]:
        tool = wording.tools[own]
        parameters = _cut(", ".join(tool["inputSchema"].get("properties", {})), 100)
        description = _cut(texts.get(f"{own}.description", tool.get("description")), 150)
        lines.append(f"- {tool['name']}({parameters}): {description}")
    return "\n".join(lines)


def _conversation(trial: TuningTrial) -> list[str]:
    """The first and last messages of a trial, a line for each."""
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


class Writer:
    """Asks the writer model for drafts. A resumed search repeats its requests in order, and gets stored replies."""

    def __init__(self, model: ModelSettings, folder: Path, store: StudyWriter, budget_usd: float | None) -> None:
        self._model, self._store, self._budget_usd = model, store, budget_usd
        self._new_assistant = partial(Assistant, model, folder, "writer")
        refuse_unpriced(budget_usd, self._new_assistant(), model.name, "writer")
        self._drafts: dict[int, Row] = {row["draft"]: row for row in stored_rows(store.root, store.study, "drafts")}
        self._run_id = uuid.uuid4().hex[:12]
        self._asked = 0

    def check_ready(self) -> None:
        self._new_assistant().check_ready()

    @property
    def is_replaying(self) -> bool:
        return self._asked + 1 in self._drafts

    def ask(self, name: str, prompt: str) -> str | None:
        """The writer's reply to the prompt, or None if it refused or was cut off."""
        prompt = redact(prompt)
        self._asked += 1
        if self._asked not in self._drafts:
            with stopping_on_signals():
                run_async(partial(self._draft, name, prompt))
        draft = self._drafts[self._asked]
        if draft["prompt"] != prompt:
            raise EvalkitError(
                f"The search cannot go on as it began: the trials of {self._store.study} no longer give the same "
                "failures, perhaps after a regrade. Start a new search under another name."
            )
        reply: str | None = draft["reply"]
        return reply

    async def _draft(self, name: str, prompt: str) -> None:
        row = {"draft": self._asked, "name": name, "writer": self._model.name, "prompt": prompt}
        async with open_budget(self._budget_usd, self._store, self._run_id) as budget:
            assistant, meter = self._new_assistant(), budget.meter()
            try:
                response = await assistant.ask(SYSTEM, prompt, meter)
                row |= {"reply": redact(response.text), "cost_usd": response.cost_usd}
            except Incident as incident:
                if incident.event not in (Event.LIMIT, Event.REFUSAL):
                    meter.note_stored("error", RULES[incident.event].failure)
                    raise SearchUnfinished(f"The writer gave no reply: {incident}.") from incident
                row |= {"problem": str(incident)}
            finally:
                with anyio.CancelScope(shield=True):
                    await assistant.aclose()
        self._drafts[self._asked] = self._store.add_once("drafts", str(self._asked), row)
        meter.note_stored()
