"""Proof, before any trial, that each language runs under the real sandbox rules and cannot read the answers."""

import copy
import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.calls import Call, Outcome
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.base import ServerFault
from evalkit.servers.console.parameters import TOOL
from evalkit.servers.session import CallTimeout, Session, open_session
from evalkit.variants.variant import Variant

if TYPE_CHECKING:
    from evalkit.servers.console.server import ConsoleServer

_MEND = (
    "`evalkit doctor` tells more. If the interpreter needs a folder that trials are denied, add server.readable=PATH. "
    "Where no sandbox can start, server.sandbox=false runs trials without one."
)


async def probe(server: "ConsoleServer", variant: Variant, limits: Limits, answers: Sequence[Path] = ()) -> None:
    """`answers` are files that must prove unreadable, besides one planted in another trial's workspace."""
    # Without the variant's tool settings, which may hide the very parameters that carry a cell.
    server = copy.copy(server)
    server.variant = replace(server.variant, config={**server.variant.config, "tool": {}})
    limits = limits.model_copy(update={"call_seconds": limits.startup_seconds})
    with new_workspace() as workspace, new_workspace() as neighbour:
        word = uuid.uuid4().hex[:12]
        (workspace / "probe.txt").write_text(word)
        (planted := neighbour / "answer.txt").write_text(word)
        try:
            async with open_session(server, replace(variant, overrides={}), workspace, limits) as session:
                for language in variant.languages:
                    if word not in (call := await _read(session, language, "probe.txt")).output:
                        raise EvalkitError(f"A {language} cell does not run in Console: {call.output.strip()}\n{_MEND}")
                    for path in [planted, *answers] if server.settings.sandbox else []:
                        if _was_read(await _read(session, language, str(path))):
                            raise EvalkitError(f"A {language} cell can read {path}, so results could not be trusted.")
        except (ServerFault, CallTimeout) as fault:
            raise EvalkitError(f"Console does not start: {fault}\n{_MEND}") from fault


async def _read(session: Session, language: str, path: str) -> Call:
    quoted = json.dumps(path, ensure_ascii=False)
    cells = {
        "python": f"print('read:', open({quoted}, 'rb').read(64))",
        "r": f"cat('read:', readChar({quoted}, 64, useBytes = TRUE))",
        "sql": "SELECT 'read:' AS a, left(content::VARCHAR, 64) AS b FROM read_blob('{}')".format(
            path.replace("'", "''")
        ),
    }
    call = await session.call(TOOL, {language: cells[language]})
    while call.outcome is Outcome.RUNNING:
        call = await session.call(TOOL, {})
    return call


def _was_read(call: Call) -> bool:
    return call.outcome is Outcome.OK and "read:" in call.output
