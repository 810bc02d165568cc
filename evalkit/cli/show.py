"""`evalkit show`: one trial's transcript."""

import json
import mimetypes
import textwrap
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.calls import is_for_model
from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError, suggest
from evalkit.terminal import say

if TYPE_CHECKING:
    from evalkit.store.results import Results

Row = dict[str, Any]
_FILTERS = ("task", "variant", "driver", "model", "client", "repeat", "status")


def main(arguments: list[str]) -> int:
    parser = store_parser("show")
    parser.add_argument(
        "trial", nargs="?", help="a task's id, or the start of a trial_id (default: a trial that failed)"
    )
    for name in _FILTERS:
        parser.add_argument(f"--{name}")
    parser.add_argument("--images", type=Path, metavar="DIR", help="save the trial's plots here")
    options = parser.parse_args(arguments)

    from evalkit.store.results import load, load_one

    results = load_one(options.results, options.study)
    if options.trial and not options.study and not _matching(results, options):
        results = load(options.results)  # a trial's id is unique across studies
    if not (matches := _matching(results, options)):
        raise _no_match(results, options)
    _print_trial(results, matches[0], options.images)
    if matches[1:]:
        say("\nOthers that match (evalkit show ID):", style="bold")
        for other in matches[1:11]:
            say(f"  {other['trial_id']}  {_title(other)}: {other['status']}")
        if matches[11:]:
            say("  … narrow them with --task, --variant or --status.")
    return 0


def _matching(results: "Results", options: Namespace) -> list[Row]:
    given = {name: value for name in _FILTERS if (value := getattr(options, name)) is not None}
    conditions, values = [f"{name}::VARCHAR = ?" for name in given], list(given.values())
    if options.trial:
        conditions.append("(task = ? OR starts_with(trial_id, ?))")
        values += [options.trial] * 2
    query = f"""FROM trials WHERE {" AND ".join(conditions) or "true"}
                ORDER BY task IS DISTINCT FROM ?, study DESC, status = 'passed', task, variant, repeat LIMIT 12"""
    return results.rows(query, [*values, options.trial])


def _no_match(results: "Results", options: Namespace) -> EvalkitError:
    for name, value in [("task", options.trial), *((name, getattr(options, name)) for name in _FILTERS)]:
        known = [str(row[name]) for row in results.rows(f"SELECT DISTINCT {name} FROM trials WHERE {name} NOT NULL")]
        if value is not None and value not in known:
            return EvalkitError(f"No trial has {name} {value!r}. {suggest(value, known)}")
    return EvalkitError("No trial matches.")


def _title(trial: Row) -> str:
    arm = [trial["variant"], trial["model"] or trial["driver"], trial["client"]]
    return f"{trial['task']} ({', '.join(filter(None, arm))}, repeat {trial['repeat']})"


def _print_trial(results: "Results", trial: Row, images: Path | None) -> None:
    say(f"{_title(trial)}\nTrial {trial['trial_id']} of study {trial['study']}", style="bold")
    calls = {
        call["step"]: call for call in results.rows("FROM calls WHERE trial_id = ? ORDER BY step", [trial["trial_id"]])
    }
    transcript = results.rows("SELECT transcript FROM transcripts WHERE trial_id = ?", [trial["trial_id"]])[0]
    if transcript["transcript"] is None:
        for task in results.rows("FROM tasks WHERE study = ? AND task = ?", [trial["study"], trial["task"]]):
            _block("task", task["prompt"])
    for message in json.loads(transcript["transcript"] or "[]"):
        if message.get("reasoning"):
            _block("reasoning", message["reasoning"])
        if call := calls.pop(message.get("step"), None):
            _print_reply(call, images)
        elif message.get("text") or not message.get("calls"):
            _block(f"← {message['tool']}" if "tool" in message else message["role"], message.get("text") or "")
        for request in message.get("calls", ()):
            _block(f"→ {request['tool']}", _arguments(request["arguments"]))
    for call in calls.values():
        _block(f"→ {call['tool']}", _arguments(call["arguments"]))
        _print_reply(call, images)
    if trial["answer"] is not None:
        _block("answer", trial["answer"])
    _block(trial["status"], trial["reason"] or "")
    measures = ("calls", "polls", "rejected_calls", "turns", "total_tokens", "cost_usd", "seconds")
    say(
        "\n" + "  ".join(f"{name}={round(trial[name], 4)}" for name in measures if trial[name] is not None), style="dim"
    )


def _print_reply(call: Row, folder: Path | None) -> None:
    lines = [call["output"].strip("\n")] if call["output"] else []
    for number, image in enumerate(call["images"] or (), 1):
        where = "save it with --images DIR"
        if folder:
            path = (
                folder
                / f"{call['trial_id']}-{call['step']}-{number}{mimetypes.guess_extension(image['media_type']) or ''}"
            )
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image["data"])
            where = f"saved as {path}"
        lines.append(f"[{image['media_type']}, {len(image['data']):,} bytes; {where}]")
    for block in json.loads(call.get("content") or "[]"):
        if not is_for_model(block):
            lines.append(f"[for the user only: {block.get('text', block['type'])}]")
    unseen = ", not given to the model" if call["display_only"] else ""
    _block(f"← {call['outcome']}, {call['seconds']:.2f} s{unseen}", "\n".join(lines))
    if call["changed"]:
        _block("← when recorded", call["recorded_output"])


def _arguments(text: str) -> str:
    """Code is shown as code, not as an escaped string."""
    try:
        arguments = json.loads(text)
    except ValueError:
        return text
    if not isinstance(arguments, dict) or not arguments:
        return text
    return "\n".join(
        f"{name}:\n{textwrap.indent(value.rstrip(), '  ')}"
        if isinstance(value, str) and "\n" in value.rstrip()
        else f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
    )


def _block(heading: str, text: str) -> None:
    say(f"\n{heading}", style="bold cyan")
    if text:
        say(textwrap.indent(text.rstrip("\n"), "  "))
