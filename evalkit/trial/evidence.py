"""What a trial is graded on: gathering it, storing it in the trial's row, and restoring it for a regrade."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from evalkit.calls import ACKNOWLEDGEMENT, Call, Image, Outcome
from evalkit.drivers.base import Answer
from evalkit.redaction import REDACTED, redacted
from evalkit.support.files import MB, file_digest
from evalkit.support.json_data import Json, to_json
from evalkit.support.placeholders import names_in
from evalkit.tasks import Evidence, Task
from evalkit.tasks.checks.evidence import is_present, was_written
from evalkit.tasks.checks.finding import final_answer
from evalkit.tasks.fields import decoded
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation


def step_of(step: int, call: Call) -> dict[str, Any]:
    return {
        "step": step,
        "tool": call.tool,
        "arguments": to_json(call.arguments),  # malformed ones become a JSON string
        "output": call.output,
        "images": [asdict(image) for image in call.images],
        "outcome": call.outcome.value,
        "seconds": call.seconds,
        "display_only": call.acknowledgement is not None,
        "recorded_output": call.recorded_output,
        "changed": call.changed,
        "server_tool": call.server_tool,
        "server_arguments": None if call.server_arguments is None else to_json(call.server_arguments),
        "printed": None if call.printed == call.output else call.printed,
        "is_error": call.is_error,
        "structured": None if call.structured is None else to_json(call.structured),
        "content": None if call.content is None else to_json(redacted(call.content)),
        "given": call.given,
        "is_unfit": call.is_unfit,
        "questions": to_json(call.questions) if call.questions else None,
        "mocked": call.mocked,
        "unmocked": call.unmocked,
    }


def stored_call(step: Mapping[str, Any]) -> Call:
    return Call(
        tool=step["tool"],
        arguments=json.loads(step["arguments"]),
        outcome=Outcome(step["outcome"]),
        server_tool=step["server_tool"],
        server_arguments=json.loads(step.get("server_arguments") or "null"),
        output=step["output"],
        printed=step["output"] if step.get("printed") is None else step["printed"],
        images=[Image(**image) for image in step["images"] or ()],
        is_error=step["is_error"],
        seconds=step["seconds"],
        acknowledgement=ACKNOWLEDGEMENT if step["display_only"] else None,
        recorded_output=step["recorded_output"],
        changed=step["changed"],
        structured=json.loads(step.get("structured") or "null"),
        content=json.loads(step.get("content") or "null"),
        given=step.get("given"),
        is_unfit=bool(step.get("is_unfit")),
        questions=json.loads(step.get("questions") or "[]"),
        mocked=bool(step.get("mocked")),
        unmocked=bool(step.get("unmocked")),
    )


MAX_KEPT_BYTES = 1 * MB  # of each file, and of a workspace
_WHOLE = "./"  # a kept file of this name means that every change to the workspace was kept


def gather(
    task: Task, answer: Answer, calls: list[Call], transcript: list[Json], overlay: Overlay, workspace: Path
) -> Evidence:
    def mapped_back(call: Call, *, as_sent: bool) -> Call:
        if not isinstance(call.arguments, dict):
            return call
        route = overlay.route(call.tool, call.arguments)
        if route.tool is None and call.server_tool:  # the server has since withdrawn the tool
            return call.as_sent
        arguments = route.sent if as_sent else route.own_arguments
        return replace(call, tool=route.name, arguments=arguments)

    received = partial(mapped_back, as_sent=True)
    return Evidence(
        answer=answer.text if answer.printed else final_answer(answer.text),
        calls=[mapped_back(call, as_sent=False) for call in calls],
        workspace=workspace,
        reply=None if answer.printed else answer.text,
        transcript=transcript,
        schemas={tool["name"]: tool["inputSchema"] for tool in overlay.advertised.tools},
        received=[received(call) for call in calls],
        server_names=overlay.server_names,
        last_written=[received(call) for call in _last_written(transcript, overlay)],
        prompt=task.prompt,
    )


def _last_written(transcript: list[Json], overlay: Overlay) -> list[Call]:
    """All the calls in the model's last reply. A `first_call` trial records only the first one as a call."""
    reply = next((message for message in reversed(transcript) if message["role"] == "assistant"), {})
    written = [(call["tool"], decoded(call["arguments"] or {})) for call in reply.get("calls", ())]
    return [Call(*call, Outcome.NOT_EXECUTED, overlay.route(*call).server_tool) for call in written]


def kept_state(state: str | None) -> str | None:
    return state if state is not None and len(state.encode(errors="replace")) <= MAX_KEPT_BYTES else None


def kept_columns(task: Task, evidence: Evidence) -> Json:
    """What a row needs, besides its calls and transcript, to be graded again."""
    names = dict.fromkeys(name for check in task.checks for name in check.files)
    files = [file for name in names if (file := _kept_file(evidence.workspace, name))]
    if task.state or _workspace_readers(task):  # with a state, so that a command can be added to the checks later
        files += _kept_workspace(task, evidence.workspace)
    columns = {"answer": evidence.answer, "reply": evidence.reply, "kept_files": files}
    calls = evidence.calls if _call_fields_read(task) else []
    steps = [{"arguments": to_json(call.arguments), "output": call.output} for call in calls]
    return columns | {
        "not_kept": lacking(task, redacted(columns | {"steps": steps, "state": kept_state(evidence.state)}))
    }


def _call_fields_read(task: Task) -> list[str]:
    """The fields of a call that the task's checks read, and in which a secret could be missed."""
    if any("calls" in function.reads for function in task.functions.values()):
        return ["arguments", "output"]
    return ["arguments"] if any(each.arguments for group in task.named_calls() for each in group.calls) else []


def _workspace_readers(task: Task) -> list[str]:
    """The checks that read the workspace. A command that names no input is never run again, so it is left out."""
    commands = [f"`{check.command}`" for check in task.checks if check.command and check.names_its_input]
    return [f"{each.name}()" for each in task.functions.values() if "workspace" in each.reads] + commands


def as_it_ran(task: Task, row: Json, overlay: Overlay) -> tuple[Task, Overlay]:
    """The task filled with a stored attempt's values, and that attempt's overlay. A bad value raises ValueError."""
    if tools := task.tools or json.loads(row.get("task_tools") or "[]"):
        overlay = Overlay(Presentation(None, tools), overlay.variant)
    return task.filled(stored_values(row), {}), overlay


def stored_values(row: Json) -> dict[str, str]:
    return dict(json.loads(row.get("setup_values") or "{}"))


def lacking(task: Task, row: Json) -> str | None:
    """What the task's checks need and a stored attempt does not hold; None if it can be graded again."""
    if row.get("answer") is None:
        return "the trial ended before its checks"
    functions = task.functions.values()
    reads = {part for function in functions for part in function.reads}
    kept = {_path(file["name"]): file["data"] for file in row.get("kept_files") or ()}
    is_whole = _path(_WHOLE) in kept and not any(REDACTED.encode() in (data or b"") for data in kept.values())
    missing = [] if is_whole else [f"the workspace, which {each} reads" for each in _workspace_readers(task)]
    if task.state and ("state" in reads or any(check.state for check in task.checks)):
        if row.get("state") is None:
            missing.append(f"the state, which was over {MAX_KEPT_BYTES // MB} MB or could not be read")
        elif REDACTED in row["state"]:
            missing.append("a secret in the state")
    used = names_in((task.unfilled or task).written.get("check")) | names_in(task.check_commands)
    missing += [
        f"the secret {{{name}}}" for name, value in stored_values(row).items() if name in used and REDACTED in value
    ]
    for check in task.checks:
        for name in check.files:
            if _path(name) not in kept and not is_whole:
                missing.append(f"{name}, which was over {MAX_KEPT_BYTES // MB} MB, unreadable or not named by a check")
        if (
            check.file
            and (check.reads_text or check.command)
            and REDACTED.encode() in (kept.get(_path(check.file)) or b"")
        ):
            missing.append(f"a secret in {check.file}")
        if (check.reads_text and not (check.file or check.state)) or (check.command and check.reply):
            reads.add("reply")
    if reads & {"answer", "reply"} and REDACTED in _stored_answer(row).text:
        missing.append("a secret in the reply")
    fields = _call_fields_read(task)
    if any(REDACTED in (step[field] or "") for step in row.get("steps") or () for field in fields):
        missing.append("a secret in a call")
    return "; ".join(dict.fromkeys(missing)) or None


def restore(task: Task, row: Json, overlay: Overlay, folder: Path) -> Evidence:
    """The evidence of a stored attempt. Its files are written into the empty `folder`."""
    files = row.get("kept_files") or ()
    if any(file["name"] == _WHOLE for file in files):
        task.populate(folder)
    for file in files:
        path = folder / file["name"]
        if not path.resolve().is_relative_to(folder.resolve()):
            continue
        if file["data"] is None:
            if path.is_file():
                path.unlink()
        elif file["name"].endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file["data"])
    calls = [stored_call(step) for step in row.get("steps") or ()]
    evidence = gather(task, _stored_answer(row), calls, json.loads(row.get("transcript") or "[]"), overlay, folder)
    started = row["started_at"].replace(tzinfo=UTC).timestamp() if row.get("started_at") else 0
    return replace(evidence, state=row.get("state"), stored_at=started)


def _kept_workspace(task: Task, workspace: Path) -> list[Json]:
    """The files that differ from the task's own. Empty if they are too large, or if one is a link."""
    inputs = {file.name: file for file in task.inputs}
    kept = [{"name": name, "data": None} for name in inputs if not is_present(workspace, name)]
    room = MAX_KEPT_BYTES
    try:
        for path in workspace.rglob("*"):
            name = str(path.relative_to(workspace))
            if name.startswith(".agents") or (
                name in inputs and path.is_file() and file_digest(path) == inputs[name].digest
            ):
                continue  # Console's own records, and files that the task gives again
            room -= path.lstat().st_size
            if room < 0 or path.is_symlink() or not (file := _kept_file(workspace, name)):
                return []
            kept.append(file)
    except OSError:
        return []
    return [*kept, {"name": _WHOLE, "data": b""}]


def _kept_file(workspace: Path, name: str) -> Json | None:
    """A file as it is stored, or None if it is too large or unreadable.

    Null data means that the file was absent. A name that ends in / is a folder, or a link out of the workspace.
    """
    if not is_present(workspace, name):
        return {"name": _path(name), "data": None}
    if not was_written(workspace, name).passed:
        return {"name": f"{_path(name)}/", "data": b""}
    try:
        with (workspace / name).open("rb") as file:
            data = file.read(MAX_KEPT_BYTES + 1)
    except OSError:
        return None
    return {"name": _path(name), "data": data} if len(data) <= MAX_KEPT_BYTES else None


def _path(name: str) -> str:
    return str(PurePosixPath(name))


def _stored_answer(row: Json) -> Answer:
    if row.get("reply") is not None:
        return Answer(row["reply"])
    return Answer(row["answer"], printed=True)
