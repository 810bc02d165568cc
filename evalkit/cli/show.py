"""`evalkit show`: one trial's transcript, or a list of the trials that match some filters."""

import json
import mimetypes
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.analysis import trial_filters
from evalkit.calls import is_for_model
from evalkit.cli.options import store_parser
from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json
from evalkit.support.placeholders import fill
from evalkit.support.terminal import say

if TYPE_CHECKING:
    from evalkit.store.results import Results


_MOST_OTHERS = 10
_LONGEST_REASON = 120
_HELP = {
    "status": "passed, failed, limit, unsupported, error, or not_passed for any of failed, limit and unsupported",
    "failure": "why it did not pass, such as wrong_tool",
    "tag": "a tag of its task",
    "tool": "a tool that it called or should have called",
    "behaviour": "a behaviour that it shows, by its name in evalkit explain --json, such as called:close",
    "search": "the start of its id, or text in its task, variant, failure, reason, answer, calls or messages",
    "expected": "the tool that a check expected, or 'no tool'",
    "called": "the tool that was called in its place, or 'no tool'",
    "argument": "an argument that was wrong",
}


def show_command(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)

    from evalkit.store.results import load, load_one

    results = load_one(options.results, options.study)
    if options.trial and not options.study and not _matching(results, options):
        results = load(options.results)  # a trial's id is unique across studies
    if not (matches := _matching(results, options)):
        raise _no_match(results, options)
    if options.list:
        _list(matches)
        return 0
    _print_trial(results, matches[0], options.images)
    if others := matches[0]["matches"] - 1:
        say("\nOthers that match (evalkit show ID):", style="bold")
        _list(matches[1:], indent="  ")
        if others > _MOST_OTHERS:
            say(f"  … and {others - _MOST_OTHERS:,} more. --list prints them all.")
    return 0


def _parser() -> ArgumentParser:
    parser = store_parser("show")
    add = parser.add_argument
    add(
        "trial",
        nargs="?",
        help="a task's id, or the start of a trial_id (default: any; one that did not pass is shown first)",
    )
    output = parser.add_mutually_exclusive_group().add_argument
    output("--list", action="store_true", help="a line for each trial that matches, and no transcript")
    output("--images", type=Path, metavar="DIR", help="save the trial's plots here")
    filters = parser.add_argument_group("filters")
    for name in trial_filters.FILTERS:
        filters.add_argument(f"--{name}", help=_HELP.get(name))
    return parser


def _filters(options: Namespace) -> dict[str, str]:
    return {name: value for name in trial_filters.FILTERS if (value := getattr(options, name)) is not None}


def _matching(results: "Results", options: Namespace) -> list[Json]:
    filters = _filters(options)
    if "behaviour" in filters:
        filters["behaviour"] = json.dumps(_showing(results, filters["behaviour"]))
    condition, values = trial_filters.condition(filters)
    if options.trial:
        condition += " AND (task = ? OR starts_with(trial_id, ?))"
        values += [options.trial] * 2
    query = f"""
        SELECT trial_id, study, task, variant, driver, model, client, repeat, status, failure, reason,
            count(*) OVER () AS matches
        FROM trials WHERE {condition}
        ORDER BY task IS DISTINCT FROM ?, study DESC, status = 'passed', task, variant, recheck, abs(repeat)"""
    limit = "" if options.list else f" LIMIT {1 + _MOST_OTHERS}"
    return results.rows(query + limit, [*values, options.trial])


def _showing(results: "Results", behaviour: str) -> list[str]:
    """The ids of the trials that show the behaviour."""
    from evalkit.analysis.sources.store import read_study

    explanations = read_study(results).explanations.values()
    if behaviour not in (known := [name for each in explanations for name in each.trials_by_name]):
        raise EvalkitError(f"No trial has the behaviour {behaviour!r}. {suggest(behaviour, known)}")
    return [trial_id for each in explanations for trial_id in each.trial_ids(behaviour)]


def _no_match(results: "Results", options: Namespace) -> EvalkitError:
    given = [("task", options.trial)] if options.trial else []
    for name, value in [*given, *_filters(options).items()]:
        if source := trial_filters.VALUES.get(name):
            known = [
                row["value"] for row in results.rows(f"SELECT DISTINCT * FROM ({source}) t(value) WHERE value NOT NULL")
            ]
            if value not in known:
                return EvalkitError(f"No trial has {name} {value!r}. {suggest(value, sorted(known))}")
    return EvalkitError("No trial matches.")


def _list(trials: list[Json], indent: str = "") -> None:
    lines = (f"{indent}{trial['trial_id']}  {_title(trial)}: {_outcome(trial)}{_why(trial)}" for trial in trials)
    say("\n".join(lines))


def _why(trial: Json) -> str:
    """The last line of the reason for a trial that did not pass, since a traceback names its fault there."""
    lines = (trial["reason"] or "").strip().splitlines()
    if trial["status"] == "passed" or not lines:
        return ""
    return f" ({lines[-1][:_LONGEST_REASON]}{'…' if lines[-1][_LONGEST_REASON:] else ''})"


def _outcome(trial: Json) -> str:
    return ", ".join(dict.fromkeys(filter(None, [trial["status"], trial["failure"]])))


def _title(trial: Json) -> str:
    arm = [trial["variant"], trial["model"] or trial["driver"], trial["client"]]
    repeat = f"repeat {trial['repeat']}" if trial["repeat"] >= 0 else f"recheck {-trial['repeat']}"
    return f"{trial['task']} ({', '.join(filter(None, arm))}, {repeat})"


def _print_trial(results: "Results", match: Json, images: Path | None) -> None:
    trial = results.rows("FROM trials WHERE trial_id = ?", [match["trial_id"]])[0]
    say(f"{_title(trial)}\nTrial {trial['trial_id']} of study {trial['study']}", style="bold")
    calls = {
        call["step"]: call for call in results.rows("FROM calls WHERE trial_id = ? ORDER BY step", [trial["trial_id"]])
    }
    transcript = results.rows("SELECT transcript FROM transcripts WHERE trial_id = ?", [trial["trial_id"]])[0]
    kept = results.rows("SELECT state, setup_values FROM evidence WHERE trial_id = ?", [trial["trial_id"]])[0]
    if transcript["transcript"] is None:
        for task in results.rows("FROM tasks WHERE study = ? AND task = ?", [trial["study"], trial["task"]]):
            _block("task", fill(task["prompt"], json.loads(kept["setup_values"] or "{}")))
    for message in json.loads(transcript["transcript"] or "[]"):
        if message.get("reasoning"):
            _block("reasoning", message["reasoning"])
        if call := calls.pop(message.get("step"), None):
            _print_reply(call, images, message.get("text"))
        elif message.get("text") or not message.get("calls"):
            _block(f"← {message['tool']}" if "tool" in message else message["role"], message.get("text") or "")
        for request in message.get("calls", ()):
            _block(f"→ {request['tool']}", _arguments(request["arguments"]))
    for call in calls.values():
        _block(f"→ {call['tool']}", _arguments(call["arguments"]))
        _print_reply(call, images)
    if trial["answer"] is not None:
        _block("answer", trial["answer"])
    if kept["state"] is not None:
        _block("state", kept["state"])
    _print_grades(results, trial)
    measures = ("calls", "polls", "rejected_calls", "turns", "total_tokens", "cost_usd", "seconds")
    say(
        "\n" + "  ".join(f"{name}={round(trial[name], 4)}" for name in measures if trial[name] is not None), style="dim"
    )


def _print_grades(results: "Results", trial: Json) -> None:
    grades = results.rows("FROM grades WHERE trial_id = ? ORDER BY number", [trial["trial_id"]])
    for grade in grades:
        outcome = {True: "passed", False: "failed", None: "not graded"}[grade["passed"]]
        critical = ", critical" if grade["critical"] else ""
        judged = f", model-judged by {grade['judge']}" if grade["judge"] else ""
        _block(f"check {grade['number']}, {grade['check']}: {outcome}{critical}{judged}", grade["reason"] or "")
    is_said = any(grade["reason"] == trial["reason"] for grade in grades)
    _block(_outcome(trial), "" if is_said else trial["reason"] or "")


def _print_reply(call: Json, folder: Path | None, received: str | None = None) -> None:
    """Print a call's result. `received` is the transcript's text, which a client may have cut or wrapped."""
    for question in json.loads(call["questions"] or "[]"):
        _block("the server asked", f"{question['message']}\n{question['action']} {question.get('content') or ''}")
    texts = [] if call["display_only"] else [received, call["given"]]
    text = next(each for each in (*texts, call["output"], "") if each is not None)
    lines = [text.strip("\n")] if text else []
    if text.strip() != (call["output"] or "").strip():
        lines.append(f"[as the model got it; the server sent {len(call['output']):,} characters, which `calls` has]")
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
    source = ", mocked" if call["mocked"] else ", no mock answered" if call["unmocked"] else ""
    took = "" if call["seconds"] is None else f", {call['seconds']:.2f} s"
    _block(f"← {call['outcome']}{source}{took}{unseen}", "\n".join(lines))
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
