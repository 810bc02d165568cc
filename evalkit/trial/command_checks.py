"""Running a `command` check, the user's grader in any language. On a stored trial it runs in a sandbox."""

import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from evalkit.redaction import redact
from evalkit.sandbox import bubblewrap
from evalkit.sandbox.bubblewrap import Access
from evalkit.support.json_data import Json, numbers_of, to_json
from evalkit.tasks import Evidence, Grade
from evalkit.tasks.checks.check import CommandCheck
from evalkit.tasks.checks.evidence import graded
from evalkit.tasks.checks.isolation import CheckFault, NeedsLiveWorld
from evalkit.tasks.fields import decoded
from evalkit.trial.shell import Finished, Shell

# A grader fails a trial with status 1, but that is also how many programs say that they could not do their work.
_BROKEN = re.compile(
    r"\b(?:ModuleNotFound|Import|Name|Indentation|Reference)Error\b|\bSyntaxError\b(?!.*JSON)|Cannot find module"
    r"|there is no package called|could not find function|^Error: unexpected |(?i:connection refused)|ECONNREFUSED",
    re.MULTILINE,
)
_USED_NETWORK = 199
# In a network namespace of its own, the kernel's counters change only if the command tries to use the network.
_NOTICING_NETWORK = (
    f'before=$(cat /proc/net/snmp); "$@"; status=$?; [ "$before" = "$(cat /proc/net/snmp)" ] || exit {_USED_NETWORK}; '
    "exit $status"
)
_MISSED_SOMETHING = re.compile(r"(?i)no such file|cannot open|unable to open|could not connect|cannot connect")


async def run_check(check: CommandCheck, evidence: Evidence, shell: Shell) -> Grade:
    is_stored = evidence.stored_at is not None
    if is_stored and not check.names_its_input:
        raise NeedsLiveWorld(
            f"`{check.command}` may look at the backend, since it has no state, file or reply beside it"
        )
    for path in shell.folder.data_elsewhere(check.command) if is_stored else ():
        if path.stat().st_mtime >= (evidence.stored_at or 0) and not os.access(path, os.X_OK):
            raise NeedsLiveWorld(f"`{check.command}` names {path}, which has changed since the trial")
    (file := shell.file("evidence.json")).write_text(to_json(_as_json(evidence, shell.values)), errors="replace")
    variables = {"EVALKIT_EVIDENCE": str(file)}
    prefix = _sealed(evidence.workspace, shell.folder.path) if is_stored else []
    finished = await shell.run(check.command, reads=check.text, variables=variables, prefix=prefix)
    if is_stored and (finished.status == _USED_NETWORK or _MISSED_SOMETHING.search(finished.said)):
        raise NeedsLiveWorld(f"`{check.command}` reaches for a backend or a file that is not in the store")
    if finished.status is None or (finished.status == 1 and _BROKEN.search(finished.said)):
        raise CheckFault(finished.problem)
    if finished.status not in (0, 1):
        raise CheckFault(f"{finished.problem} (to fail a trial, exit with status 1)")
    return _grade(check.command, finished)


def _as_json(evidence: Evidence, values: Json) -> Json:
    calls = [
        {"tool": call.server_tool or call.tool, "arguments": call.arguments, "output": call.output}
        | {"outcome": call.outcome.value}
        for call in evidence.calls
    ]
    return dict(answer=evidence.answer, reply=evidence.whole_reply, state=evidence.state, calls=calls, values=values)


def _sealed(workspace: Path, folder: Path) -> list[str]:
    """A command prefix that cuts off the network, and hides the folders where local services keep sockets."""
    if cause := bubblewrap.problem():
        raise NeedsLiveWorld(f"a command runs again only in a sandbox, which does not start here: {cause}")
    hidden = {Path(path).resolve() for path in ("/run", "/tmp", "/var/tmp", tempfile.gettempdir())}
    programs = [Path(path).resolve() for path in (*os.get_exec_path(), sys.prefix)]
    shown = [path for path in (folder.resolve(), *programs) if not hidden.isdisjoint(path.parents)]
    mounts = dict.fromkeys(hidden, Access.HIDDEN) | dict.fromkeys(shown, Access.THROWAWAY)
    mounts[workspace.parent.resolve()] = Access.WRITABLE
    return [*bubblewrap.command(mounts, workspace, network=False), "/bin/sh", "-c", _NOTICING_NETWORK, "sh"]


def _grade(command: str, finished: Finished) -> Grade:
    """The command's grade.

    If its last line is a JSON object, that gives measures, and may set `reason` and `passed`.
    """
    last = finished.output.strip().rpartition("\n")[2]
    told = decoded(last, dict)
    denies = isinstance(told, dict) and not told.get("passed", True)
    reason, measures = finished.problem or f"`{command}` {'says that it failed' if denies else 'passed'}", {}
    if isinstance(told, dict):
        reason = str(told.get("reason") or reason)
        measures = {key: value for key, value in told.items() if isinstance(value, int | float) and key != "passed"}
    elif last and finished.status and not finished.said:
        reason += f": {redact(last)[:300]}"
    return replace(graded(finished.status == 0 and not denies, reason), metrics=numbers_of(measures))
