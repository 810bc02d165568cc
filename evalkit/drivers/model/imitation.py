"""An imitated MCP client (`client=`): what of a presentation the model sees, and where each of its calls goes."""

from collections import Counter

from evalkit.calls import Call, step_among
from evalkit.drivers.base import Trial
from evalkit.drivers.model import decoys
from evalkit.drivers.model.adapt import cut_description, stand_ins
from evalkit.drivers.model.decoys import text_tool
from evalkit.drivers.model.messages import ToolCall, ToolResult
from evalkit.drivers.model.settings import ClientSettings
from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.servers.replies import read_result
from evalkit.support.json_data import Json, to_json
from evalkit.variants.companions import prompt_for
from evalkit.variants.matching import best_matches, searchable
from evalkit.variants.presentation import Presentation

SEARCH = text_tool(
    "search_tools",
    "Search for tools that are not loaded yet. The tools it finds can be called from your next message on.",
    "query",
    "Keywords for what you need to do.",
)
LIST_RESOURCES = {
    "name": "list_mcp_resources",
    "description": "List the resources that the server offers for reading.",
    "inputSchema": {"type": "object", "properties": {}},
}
READ_RESOURCE = text_tool("read_mcp_resource", "Read one of the server's resources.", "uri", "Its URI.")
RESOURCE_TOOLS = (LIST_RESOURCES, READ_RESOURCE)


class Imitation:
    """The client of one trial. Under `deferred`, its `tools` grow as the model searches."""

    def __init__(
        self, settings: ClientSettings, presentation: Presentation, decoy_tools: list[Json], longest_name: int = 64
    ) -> None:
        self._settings, self._decoy_tools, self._longest_name = settings, decoy_tools, longest_name
        self._decoys = {tool["name"] for tool in decoy_tools}
        self.defers = settings.name == "deferred"
        self.instructions = "" if settings.name == "tools_only" else (presentation.instructions or "")[: settings.cut]
        self.tools: list[Json] = []
        self.show(presentation)

    def show(self, presentation: Presentation) -> None:
        """Show a new tool list. Tools that a search has loaded stay loaded."""
        self.presentation, loaded = presentation, [tool["name"] for tool in self.tools]
        self._real = {tool["name"] for tool in presentation.tools}
        half = (len(self._decoy_tools) + 1) // 2  # models favour the first and last tools, so the real ones go between
        tools = [*self._decoy_tools[:half], *presentation.tools, *self._decoy_tools[half:]]
        tools = [cut_description(tool, self._settings.cut) for tool in tools]
        own = [tool for tool in RESOURCE_TOOLS if "resources" in presentation.extras]
        self.tools, self.deferred = ([SEARCH, *own], tools) if self.defers else ([*tools, *own], [])
        for name, times in Counter(tool["name"] for tool in self.tools + self.deferred).items():
            if times > 1:
                raise EvalkitError(
                    f"client={self._settings.label} would show two tools named {name!r}. "
                    f"Rename the server's with overrides.{name}.name=NEW, or choose other decoys."
                )
        self.stand_ins = stand_ins([tool["name"] for tool in self.tools + self.deferred], self._longest_name)
        self.load(loaded)

    def sent_name(self, name: str) -> str:
        return self.stand_ins.get(name, name)

    def own_name(self, sent: str) -> str:
        return next((name for name, stand_in in self.stand_ins.items() if stand_in == sent), sent)

    @property
    def system(self) -> str:
        """The client's part of the system prompt."""
        shown = self.instructions
        if self.defers:
            summary = shown.strip().partition("\n")[0][: self._settings.summary]
            shown = f"More tools can be found with {SEARCH['name']}.\n{summary}".strip()
        return "\n\n".join(filter(None, [shown, prompt_for(self.presentation.extras)]))

    def load(self, names: list[str]) -> None:
        """Make deferred tools callable."""
        loaded = {tool["name"] for tool in self.tools}
        self.tools = self.tools + [tool for tool in self.deferred if tool["name"] in set(names) - loaded]

    async def call(self, call: ToolCall, offered: list[str], trial: Trial) -> ToolResult:
        """Carry out one call. `offered` names the tools that the model could see when it wrote it."""
        session, usage = trial.session, trial.usage
        if call.name in self._decoys and call.name in offered:
            usage.decoy_calls = (usage.decoy_calls or 0) + 1
            if trial.task.ends_at_first_call:  # the check must see that the model chose a decoy
                session.refuse(call.name, call.recorded, decoys.REPLY)
            return ToolResult(call, decoys.REPLY, is_error=True)
        if call.name in offered and call.name not in self._real and call.name in [t["name"] for t in RESOURCE_TOOLS]:
            return await _read_resources(call, trial)
        is_search = self.defers and call.name == SEARCH["name"]
        if call.arguments is None:
            problem = f"The arguments must be one valid JSON object. You wrote: {redact(call.written)[:1000]}"
        elif is_search and isinstance(query := call.arguments.get("query"), str):
            usage.searches = (usage.searches or 0) + 1
            return ToolResult(call, self._search(query))
        elif is_search:
            problem = "`query` is required, and must be a string."
        elif call.name not in offered and call.name in self._real | self._decoys:
            problem = f"{self.sent_name(call.name)} is not loaded. Find it with {SEARCH['name']} first."
        else:
            return result_of(call, await session.call(call.name, call.arguments), session.calls)
        if is_search and trial.task.ends_at_first_call:  # not even a bad search is the first call
            return ToolResult(call, problem, is_error=True)
        made = session.refuse(call.name, call.recorded, problem)
        return result_of(call, made, session.calls)

    def _search(self, query: str) -> str:
        """Load the tools that match. The first of the server's own brings the server's instructions with it."""
        texts = {
            tool["name"]: searchable(tool) + (f" {self.instructions}" if tool["name"] in self._real else "")
            for tool in self.deferred
        }
        found = best_matches(query, texts)
        loaded = {tool["name"] for tool in self.tools}
        self.load(found)
        if not found:
            return "No tool matches. Try other keywords."
        first = self._real.intersection(found) and self._real.isdisjoint(loaded)
        told = f"Loaded: {', '.join(map(self.sent_name, found))}"
        return f"{told}\n\n{self.instructions}" if first and self.instructions else told


def result_of(call: ToolCall, made: Call, calls: list[Call]) -> ToolResult:
    step = step_among(calls, made)
    if made.acknowledgement is not None:
        return ToolResult(call, made.acknowledgement, made.is_error, step=step)
    return ToolResult(call, made.for_model, made.is_error, made.images, step)


async def _read_resources(call: ToolCall, trial: Trial) -> ToolResult:
    if call.name == LIST_RESOURCES["name"]:
        found = await trial.session.resources()
    else:
        found = await trial.session.read_resource(str((call.arguments or {}).get("uri")))
    read = Call(call.name, {}, output=found.get("error") or to_json(found))
    if "contents" in found:
        read_result(read, {"content": [{"type": "resource", "resource": each} for each in found["contents"]]}, None)
    return ToolResult(call, read.output, "error" in found, read.images)
