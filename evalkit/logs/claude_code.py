"""Claude Code's logs: the sessions in ~/.claude/projects, and what `claude -p` prints as `stream-json` or `json`."""

import re
from collections import Counter
from typing import Any, cast

from evalkit.logs.log import Log, LoggedCall, LoggedReply, Prompt, TokenCount, content_text, count_in
from evalkit.logs.records import GAP, time_span
from evalkit.support.json_data import Json

_ADDED_TO_A_PROMPT = re.compile(r"<(system-reminder|ide_\w+)>.*?</\1>", re.DOTALL)
_WRITTEN_BY_THE_CLIENT = re.compile(r"<[a-z]+(?:-[a-z]+)+[ >]|\[Request interrupted")
_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)
_UNNAMED_SUBAGENT = "unnamed"


def is_claude_code(record: Json) -> bool:
    match record:
        case {"parentUuid": _} | {"type": "assistant" | "user", "message": dict()}:
            return True
        case {"type": "system", "subtype": "init"} | {"type": "result", "subtype": _}:
            return True
    return False


def read_claude_code(records: list[Json]) -> list[Log]:
    """The conversation, and then those of its subagents."""
    threads: dict[str | None, list[Json]] = {None: []}
    for record in records:
        subagent = record.get("parent_tool_use_id")
        if record.get("isSidechain"):
            subagent = record.get("agentId") or _UNNAMED_SUBAGENT
        threads.setdefault(str(subagent) if subagent else None, []).append(record)
    if len(threads) == 2 and not any(map(is_claude_code, threads[None])):  # a subagent's own file
        return [_conversation(records, is_subagent=True)]

    log = _conversation(threads.pop(None), is_subagent=False)
    subagents = {name: _conversation(own, is_subagent=True) for name, own in threads.items()}
    if subagents:
        log.subagent_tokens = sum((each.tokens or TokenCount() for each in subagents.values()), TokenCount())
    if unnamed := subagents.pop(_UNNAMED_SUBAGENT, None):  # several may be interleaved there
        log.skipped["calls by subagents that the log does not tell apart"] += len(unnamed.calls)
    _take_totals(log, records)
    return [log, *subagents.values()]


def _conversation(records: list[Json], *, is_subagent: bool) -> Log:
    log = Log("claude_code", is_subagent=is_subagent)
    reader = _Reader(log)
    for record in _live_branch(records, log):
        reader.read(record)
    reader.drop_unanswered_command()

    # A reply spans several records with one id. Those of a dead branch were paid for too.
    paid: dict[Any, TokenCount] = {}
    models: Counter[str] = Counter()
    for number, record in enumerate(records):
        match record:
            case {"type": "assistant", "message": {"usage": dict(usage)} as message} if _tokens(usage).total:
                paid[_reply_id(record) or number] = _tokens(usage)
                models.update([str(message["model"])] if message.get("model") else [])
    log.tokens = sum(paid.values(), TokenCount()) if paid else None
    log.model = models.most_common(1)[0][0] if models else log.model
    log.started_at, log.seconds = time_span(records)
    return log


def _live_branch(records: list[Json], log: Log) -> list[Json]:
    """The records that led to the last message. A session is a tree, in which each rewind leaves a dead branch."""
    linked = [record for record in records if "parentUuid" in record and isinstance(record.get("uuid"), str)]
    places = {record["uuid"]: place for place, record in enumerate(linked)}
    messages = [place for place, record in enumerate(linked) if record.get("type") in ("user", "assistant")]
    if not messages:
        return records
    live: set[str] = set()
    after_gap: set[str] = set()
    place = messages[-1]
    while place >= 0 and (record := linked[place])["uuid"] not in live:
        live.add(record["uuid"])
        parent = record["parentUuid"] or record.get("logicalParentUuid")
        is_compaction = record.get("subtype") == "compact_boundary" or record.get("isCompactSummary")
        if not parent and not is_compaction:
            break
        if str(parent) not in places:
            after_gap.add(record["uuid"])
        place = places.get(str(parent), place - 1)
        while is_compaction and place >= 0 and linked[place]["uuid"] in live:  # kept messages can form a circle
            place -= 1

    # Parallel calls and their results hang beside the branch.
    replies = {_reply_id(record) for record in linked if record["uuid"] in live} - {None}
    live |= {record["uuid"] for record in linked if _reply_id(record) in replies}
    calls = {str(use.get("id")) for record in linked if record["uuid"] in live for use in _blocks(record, "tool_use")}
    kept: list[Json] = []
    gap: Json | None = None
    for record in records:
        uuid = str(record.get("uuid"))
        if record.get("type") == GAP:
            gap = record if not gap or record["may_hide_prompt"] else gap
        elif uuid not in places:
            kept.append(record)
        elif uuid in live or any(str(each.get("tool_use_id")) in calls for each in _blocks(record, "tool_result")):
            kept += [gap or {"type": GAP, "may_hide_prompt": True}, record] if uuid in after_gap else [record]
            gap = None
        else:
            log.skipped["calls in branches that were rewound"] += len(_blocks(record, "tool_use"))
    return [*kept, gap] if gap else kept


class _Reader:
    """Adds the records of one conversation to its log."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._replies: dict[str, LoggedReply] = {}  # by id
        self._calls: dict[str, LoggedCall] = {}
        self._open_reply: LoggedReply | None = None  # the latest, until a result or a prompt follows it
        self._command: Prompt | None = None  # the latest slash command

    def read(self, record: Json) -> None:
        log = self._log
        match record:
            case {"type": kind, "may_hide_prompt": may_hide_prompt} if kind == GAP:
                log.add_gap(may_hide_prompt=may_hide_prompt)
            case {"type": "system", "subtype": "init"}:
                tools = record.get("tools")
                log.offered = [str(tool) for tool in tools] if isinstance(tools, list) else []
                log.model = str(record["model"]) if record.get("model") else None
                if log.last_reply:  # the output of another command follows
                    self._prompt("", is_typed=False)
            case {"type": "system", "subtype": "compact_boundary"}:
                self._prompt("", is_typed=False)
            case {"type": "assistant", "message": dict(message)}:
                if record.get("isApiErrorMessage"):
                    log.error = content_text(message.get("content"))
                elif message.get("model") != "<synthetic>":
                    log.error = None
                    self._assistant(record, message)
            case {"type": "user", "message": {"content": content}}:
                for block in _blocks(record, "tool_result"):
                    self._result(block)
                parts = content if isinstance(content, list) else [content]
                said = [part for part in parts if not (isinstance(part, dict) and part.get("type") == "tool_result")]
                self._user(content_text(said), record)
            case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} as queued}:
                if queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta"):
                    self._user(content_text(prompt), queued)
                else:
                    self._prompt(content_text(prompt), is_typed=False)
            case {"type": "attachment"}:
                self._aside("")

    def drop_unanswered_command(self) -> None:
        """Mark a slash command with no reply as not typed. One such as /clear never reaches the model."""
        if self._command and self._log.entries[-1] is self._command:
            self._command.is_typed = False

    def _assistant(self, record: Json, message: Json) -> None:
        identity = _reply_id(record)
        reply = self._replies.get(identity) if identity else self._log.last_reply and self._open_reply
        self._open_reply = reply = reply or self._log.add_reply()
        if identity:
            self._replies[identity] = reply
        if (tokens := _tokens(message.get("usage"))).input:
            reply.input_tokens, reply.cached_tokens = tokens.input, tokens.cached
            # A stream repeats the count from the start of the reply, before it had a reason to stop.
            reply.output_tokens = tokens.output if message.get("stop_reason") else None
        content = message.get("content")
        for block in content if isinstance(content, list) else [content]:
            match block:
                case str(text) | {"type": "text", "text": str(text)}:
                    reply.say(text)
                case {"type": "thinking", "thinking": str(text)}:
                    reply.reasoning += text
                case {"type": "tool_use", "name": str(name)}:
                    self._call(reply, name, cast(Json, block))

    def _call(self, reply: LoggedReply, name: str, use: Json) -> None:
        known = self._calls.get(str(use.get("id")))
        if not (use.get("id") and any(known is each for each in reply.calls)):
            arguments = use["input"] if isinstance(use.get("input"), dict) else {}
            self._calls[str(use.get("id"))] = call = LoggedCall(name, arguments)
            reply.calls.append(call)

    def _result(self, block: Json) -> None:
        if (call := self._calls.get(str(block.get("tool_use_id")))) is None:  # its line is lost
            self._calls[str(block.get("tool_use_id"))] = call = LoggedCall()
            latest = self._log.last_reply
            is_parallel = latest and any(each.result is None for each in latest.calls)
            ((latest if is_parallel else self._open_reply) or self._log.add_reply()).calls.append(call)
        call.result, call.is_error = content_text(block.get("content")), bool(block.get("is_error"))
        self._open_reply = None

    def _user(self, whole: str, record: Json) -> None:
        text, origin = _ADDED_TO_A_PROMPT.sub("", whole).strip(), record.get("origin")
        is_from_elsewhere = isinstance(origin, dict) and origin.get("kind", "human") != "human"
        if text.startswith("<command-") and not is_from_elsewhere:
            self._command = self._prompt(" ".join(_COMMAND.findall(text)).strip())
        elif is_from_elsewhere or record.get("isCompactSummary") or _WRITTEN_BY_THE_CLIENT.match(text):
            self._prompt(text, is_typed=False)
        elif text and self._command and self._log.entries[-1] is self._command and _is_meta(record):
            self._command.text += f"\n\n{text}"  # what the command stands for
        elif not text or _is_meta(record) or _blocks(record, "tool_result"):
            self._aside(text)
        else:
            self._prompt(text)

    def _aside(self, text: str) -> None:
        """Record a note from the client. After a finished answer it counts as a prompt: the model may act on it."""
        if (reply := self._log.last_reply) and not reply.calls:
            self._prompt(text, is_typed=False)

    def _prompt(self, text: str, *, is_typed: bool = True) -> Prompt:
        self.drop_unanswered_command()
        self._log.entries.append(prompt := Prompt(text, is_typed))
        self._open_reply = None
        return prompt


def _take_totals(log: Log, records: list[Json]) -> None:
    """Set the log's tokens, cost and time from its `result` records.

    A record's `usage` covers only its own turn. Its cost and `modelUsage` include subagents, and may be running totals.
    """
    own, whole, usd, milliseconds = TokenCount(), TokenCount(), 0.0, 0
    for record in records:
        if record.get("type") not in ("result", "cost-state"):
            continue
        turn = _tokens(record.get("usage"))
        by_model = record["modelUsage"].values() if isinstance(record.get("modelUsage"), dict) else ()
        so_far = sum(map(_model_tokens, by_model), TokenCount())
        cost = record.get("total_cost_usd", record.get("totalCostUSD"))
        if so_far.total < whole.total + turn.total:
            so_far += whole
        else:
            usd = 0.0
        own, whole, milliseconds = own + turn, so_far, milliseconds + count_in(record, "duration_ms")
        if isinstance(cost, int | float) and not record.get("hasUnknownModelCost"):
            log.cost_usd = usd = usd + cost
        if record["type"] == "result":
            log.answer = record["result"] if isinstance(record.get("result"), str) else None
            is_failure = record.get("is_error") or str(record.get("subtype")).startswith("error")
            log.error = (log.answer or str(record.get("subtype"))) if is_failure else None
    if not log.tokens or own.input >= log.tokens.input * 0.5:  # an interrupted run reports next to nothing
        log.tokens = own if own.total else log.tokens
    log.seconds = milliseconds / 1000 or log.seconds
    if log.tokens and whole.input > log.tokens.input:
        parts = zip(vars(whole).values(), vars(log.tokens).values(), strict=True)
        log.subagent_tokens = TokenCount(*(max(0, of_all - of_own) for of_all, of_own in parts))


def _tokens(usage: Any) -> TokenCount:
    read = count_in(usage, "cache_read_input_tokens")
    fresh = count_in(usage, "input_tokens", "cache_creation_input_tokens")
    return TokenCount(read + fresh, read, count_in(usage, "output_tokens"))


def _model_tokens(usage: Any) -> TokenCount:
    read, fresh = count_in(usage, "cacheReadInputTokens"), count_in(usage, "inputTokens", "cacheCreationInputTokens")
    return TokenCount(read + fresh, read, count_in(usage, "outputTokens"))


def _is_meta(record: Json) -> bool:
    return bool(record.get("isMeta") or record.get("isSynthetic"))


def _reply_id(record: Json) -> str | None:
    match record:
        case {"type": "assistant", "message": {"id": str(identity)}}:
            return identity
    return None


def _blocks(record: Json, kind: str) -> list[Json]:
    match record:
        case {"message": {"content": list(content)}}:
            return [block for block in content if isinstance(block, dict) and block.get("type") == kind]
    return []
