"""What a log adds to the row of its trial."""

from evalkit.calls import Call, Outcome
from evalkit.logs.log import Log, LoggedCall, Prompt
from evalkit.servers.console.logged import read_console_calls
from evalkit.support.json_data import Json, to_json
from evalkit.trial.evidence import step_of
from evalkit.trial.row import call_counts
from evalkit.trial.token_sources import Request, split_tokens

_REJECTIONS = ("InputValidationError", "No such tool available", "failed to parse function", "unsupported call")


def log_columns(log: Log) -> Json:
    calls, transcript, replies = [_call(each) for each in log.calls], _transcript(log), log.replies
    columns: Json = {
        "served_model": log.model,
        "cost_usd": log.cost_usd,
        "seconds": log.seconds,
        "started_at": log.started_at,
        "reply": log.answer or (replies[-1].text if replies and not replies[-1].calls else None),
    }
    if replies:
        columns |= read_console_calls(calls)
        steps = [step_of(step, call) | {"seconds": None} for step, call in enumerate(calls, 1)]
        columns |= call_counts(calls) | {"steps": steps, "transcript": to_json(transcript), "used_tool": bool(calls)}
    if tokens := log.tokens:
        columns |= {
            "input_tokens": tokens.input,
            "cached_tokens": tokens.cached,
            "output_tokens": tokens.output,
            "total_tokens": tokens.total,
            "subagent_tokens": log.subagent_tokens.total if log.subagent_tokens else 0,
        }
        requests = [Request(each.input_tokens, each.cached_tokens, each.output_tokens) for each in replies]
        if sources := split_tokens(transcript, requests, Request(tokens.input, tokens.cached, tokens.output), calls):
            columns |= {"token_sources": sources, "turns": len(replies), "first_input_tokens": requests[0].input}
    return columns


def _call(logged: LoggedCall) -> Call:
    output = logged.result or ""
    outcome = Outcome.UNANSWERED if logged.result is None else Outcome.OK
    if logged.is_error:
        outcome = Outcome.INVALID if any(sign in output[:100] for sign in _REJECTIONS) else Outcome.EXCEPTION
    server_tool = logged.mcp[1] if logged.mcp else None
    return Call(
        logged.name,
        logged.arguments,
        outcome,
        server_tool,
        output=output,
        printed=output,
        is_error=logged.is_error,
        given=logged.given,
    )


def _transcript(log: Log) -> list[Json]:
    messages: list[Json] = [{"role": "system", "text": log.system}] if log.system else []
    step = 0
    for entry in log.entries:
        if isinstance(entry, Prompt):
            messages += [{"role": "user", "text": entry.text}] if entry.text else []
            continue
        written = [{"tool": call.name, "arguments": to_json(call.arguments)} for call in entry.calls]
        details = {"reasoning": entry.reasoning, "calls": written}
        messages.append({"role": "assistant", "text": entry.text} | {key: it for key, it in details.items() if it})
        for call in entry.calls:
            step += 1
            messages.append({"role": "tool", "text": call.given or call.result or "", "tool": call.name, "step": step})
    return messages
