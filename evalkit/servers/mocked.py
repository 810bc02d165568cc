"""`server=mocked`: a saved list of tools, with no server behind it. The tasks' mocks answer the calls."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.servers.backend import BackendReader
from evalkit.servers.base import Reader, Server
from evalkit.servers.settings import HttpSettings, Patterns, ServerSettings
from evalkit.support.files import read_text
from evalkit.support.json_data import Json, to_json
from evalkit.support.paths import project_path
from evalkit.support.placeholders import Values
from evalkit.support.yaml_files import read_yaml
from evalkit.tasks.definitions import tool_definitions
from evalkit.tasks.task import TaskServer

if TYPE_CHECKING:
    from mcp import Client


class MockedSettings(ServerSettings):
    tools: str
    errors: Patterns = []  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _stands_in_for_the_real_server(cls, data: Json) -> Json:
        """Drop a real server's settings, so that `server=mocked` can be given on top of an experiment."""
        replaced = {*HttpSettings.model_fields, "file", "name", "args"} - {*cls.model_fields, "ref"}
        return {key: value for key, value in data.items() if key not in replaced}

    @model_validator(mode="after")
    def _names_a_file(self) -> Self:
        if not self.tools:
            raise ValueError(
                "server=mocked needs server.tools=FILE, a saved tool list. `evalkit init --server` saves one"
            )
        return self


class MockedServer(Server):
    kind = "mocked"
    Settings = MockedSettings
    is_mocked = True

    def __init__(self, settings: MockedSettings, privacy: Privacy, folder: Path) -> None:
        privacy.admit(path := project_path(settings.tools, folder), "server.tools")
        self._errors = settings.errors
        self._instructions, self._tools = _saved(path)

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator["Client"]:
        from mcp import Client, types
        from mcp.server.lowlevel import Server as SdkServer

        async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
            return types.ListToolsResult.model_validate({"tools": self._tools})

        async with Client(SdkServer("mocked", instructions=self._instructions, on_list_tools=list_tools)) as client:
            yield client

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        return self

    def reader(self) -> Reader:
        return BackendReader(self._errors, [])

    def parts(self) -> dict[str, str]:
        return {"errors": to_json(self._errors)} if self._errors else {}

    def notes(self) -> list[str]:
        return []


def _saved(path: Path) -> tuple[str | None, list[Json]]:
    """The instructions and the tools, from a list of tools or from the result of `tools/list`."""
    try:
        saved = json.loads(read_text(path)) if path.suffix.lower() == ".json" else read_yaml(path)
    except (ValueError, RecursionError) as error:
        raise EvalkitError(f"server.tools: {path} is not valid JSON: {error}.") from None
    saved = saved.get("result", saved) if isinstance(saved, dict) else {"tools": saved}
    if not isinstance(saved, dict) or not saved.get("tools"):
        raise EvalkitError(f'server.tools: {path} lists no tools. It must hold a list of tools, or {{"tools": […]}}.')
    try:
        return saved.get("instructions"), tool_definitions(saved["tools"])
    except ValueError as error:
        raise EvalkitError(f"server.tools: {path}: {error}.") from None
