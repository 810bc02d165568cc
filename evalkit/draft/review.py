"""Which of the writer's drafts become tasks."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from evalkit.draft.briefs import Brief, words
from evalkit.errors import EvalkitError, explain
from evalkit.support.json_data import Json, digest
from evalkit.support.yaml_files import parse_yaml, to_yaml
from evalkit.tasks import Task
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import parameters, schema_problem

MODEL_WRITTEN = "model-written"
_COPIED_WORDS = 4  # in a row
_SAME_TEMPLATE = 0.7  # the share of their words that two prompts have in common, in order


class Rejected(Exception):
    """A draft cannot become a task. The message says why."""


class _Draft(BaseModel):
    prompt: str = Field(min_length=1)
    situation: str | None = None
    tool: str | None = None
    arguments: Json | None = None


def drafts_in(reply: str) -> list[Any]:
    """Every whole JSON object in a reply, whatever prose, fences or broken objects stand around them."""
    drafts, position = [], 0
    while (start := reply.find("{", position)) >= 0:
        try:
            found, end = json.JSONDecoder().raw_decode(reply, start)
        except (ValueError, RecursionError):
            found = {}
        if "prompt" in found:
            drafts.append(found)
            position = end
        else:
            position = start + 1
    return drafts


class Review:
    """Turns drafts into tasks. No draft may echo the texts of the unchanged `server`, or of any of the `variants`."""

    def __init__(self, server: Presentation, variants: Sequence[Presentation], existing: Iterable[Task]) -> None:
        self._server = server
        tools = [tool for presentation in (server, *variants) for tool in presentation.tools]
        self._names = {tool["name"] for tool in tools}
        self._other_names = self._names - {tool["name"] for tool in server.tools}
        self._phrases = {phrase for tool in tools for phrase in _phrases(tool)}
        self._clusters = {tuple(words(task.prompt)): task.cluster or task.id for task in existing}  # by prompt

    def task(self, written: Any, brief: Brief) -> Json:
        """The task as it is written in a file. Raises Rejected."""
        try:
            draft = _Draft.model_validate(written)
        except ValidationError as error:
            raise Rejected(f"is malformed: {explain(error)}") from None
        tool, arguments = draft.tool or None, draft.arguments or {}
        if tool not in (brief.tools or (None,)):
            raise Rejected(f"is for another tool: {tool or 'none'}")
        self._refuse_echoes(draft.prompt, tool)
        said = tuple(words(draft.prompt))
        if said in self._clusters:
            raise Rejected("repeats another task")
        task: Json = {
            "id": f"{brief.name}-{digest(said)[:6]}",
            "prompt": draft.prompt,
            "cluster": self._cluster(said, draft.situation, brief),
            "tags": [MODEL_WRITTEN, brief.tag],
            "check": {"first_call": "none"},
        }
        if tool:
            schema = (self._server.tool(tool) or {})["inputSchema"]
            task["check"] = {"first_call": _expected_call(tool, arguments, schema, draft.prompt)}
            task["scripts"] = [[{tool: arguments}]]
        try:
            Task.build(parse_yaml(to_yaml(task), "draft", literals=True), "draft", (), Path(), Path())
        except EvalkitError as error:
            raise Rejected(f"is malformed: {error}") from None
        self._clusters[said] = task["cluster"]
        return task

    def _refuse_echoes(self, prompt: str, tool: str | None) -> None:
        """Reject a prompt that names a tool or copies its text, since it would favour that presentation."""
        said = f" {' '.join(words(prompt))} "
        for name in sorted(self._names):
            # Another tool's name that is an ordinary word, such as `search`, gives nothing away.
            gives_away = name == tool or name in self._other_names or len(words(name)) > 1
            if gives_away and f" {' '.join(words(name))} " in said:
                raise Rejected(f"names a tool: {name}")
        if copied := [phrase for phrase in self._phrases if f" {phrase} " in said]:
            raise Rejected(f"copies a description: {min(copied)}")

    def _cluster(self, said: tuple[str, ...], situation: str | None, brief: Brief) -> str:
        """The cluster for a prompt. Prompts that share a template or a situation are not independent."""
        for other, cluster in self._clusters.items():
            if SequenceMatcher(None, said, other).ratio() >= _SAME_TEMPLATE:
                return cluster
        return "-".join([brief.name, *(words(situation or "")[:4] or [digest(said)[:6]])])


def _phrases(tool: Json) -> set[str]:
    """Each run of words in a tool's texts that counts as a copy. A shorter description counts whole."""
    description = words(tool.get("description") or "")
    phrases = {" ".join(description)} if 1 < len(description) < _COPIED_WORDS else set()
    for text in (description, *(words(text) for _, text in parameters(tool["inputSchema"], tool["inputSchema"]))):
        phrases |= {" ".join(text[i : i + _COPIED_WORDS]) for i in range(len(text) - _COPIED_WORDS + 1)}
    return phrases


def _expected_call(tool: str, arguments: Json, schema: Json, prompt: str) -> Json:
    """The check for a draft's call. It expects only values that the prompt spells out, since others may vary."""
    if problem := schema_problem(arguments, schema):
        raise Rejected(f"does not fit the schema: {problem}")
    known = dict(parameters(schema, schema))
    checked = {}
    for name, value in arguments.items():
        if known and name not in known:
            raise Rejected(f"does not fit the schema: {name} is no parameter of {tool}")
        if not _is_exact(value):
            continue
        if re.search(rf"(?<![\w.-]){re.escape(str(value))}(?!\w|[.-]\w)", prompt):
            checked[name] = value
        elif words(name)[-1:] == ["id"] and name in schema.get("required", ()):
            raise Rejected(f"leaves out what the call needs: {name}")
    return {"tool": tool, "arguments": checked} if checked else {"tool": tool}


def _is_exact(value: Any) -> bool:
    """A number, or one word such as T-41, a path or an address."""
    return type(value) in (int, float) or (isinstance(value, str) and bool(re.fullmatch(r"\S*[\d@/._]\S*", value)))
