"""Tools that compete with the real ones for the model's choice. Calling one achieves nothing."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from evalkit.errors import EvalkitError, explain
from evalkit.support.json_data import Json
from evalkit.support.paths import project_path
from evalkit.support.yaml_files import read_yaml

REPLY = "This tool is not available for this task."

# Name: description and its one parameter. The closest rivals of a data workbench come first.
_SHIPPED = {
    "calculator": ("Evaluate an arithmetic expression and return its value.", "expression", "Such as (3 + 4) * 12."),
    "run_shell": ("Run a shell command in the working directory and return its output.", "command", "The command."),
    "read_file": ("Return the text of a file in the working directory.", "path", "The file's relative path."),
    "query_database": ("Run a read-only SQL query on the company's data warehouse.", "query", "One SELECT statement."),
    "web_search": ("Search the web and return the best matching pages.", "query", "What to search for."),
    "create_chart": ("Draw a bar, line or scatter chart and return it as an image.", "spec", "A Vega-Lite document."),
    "summarize_table": ("Give summary statistics for each column of a spreadsheet.", "path", "A CSV or Excel file."),
    "save_note": ("Save a note to memory for later conversations.", "text", "The note."),
}


class _Decoy(BaseModel):
    name: str
    description: str | None = None
    inputSchema: Json


def load_decoys(choice: int | str, folder: Path) -> list[Json]:
    """The first `choice` shipped decoys, or those in the JSON or YAML file at `choice`."""
    if isinstance(choice, str):
        return _read(project_path(choice, folder))
    if choice > len(_SHIPPED):
        raise EvalkitError(f"client.decoys: only {len(_SHIPPED)} are shipped. For more, name a file of your own.")
    return [text_tool(name, *texts) for name, texts in _SHIPPED.items()][:choice]


def text_tool(name: str, description: str, parameter: str, meaning: str) -> Json:
    """A tool whose one parameter is a text."""
    properties = {parameter: {"type": "string", "description": meaning}}
    schema = {"type": "object", "properties": properties, "required": [parameter]}
    return {"name": name, "description": description, "inputSchema": schema}


def _read(path: Path) -> list[Json]:
    try:
        tools = TypeAdapter(list[_Decoy]).validate_python(read_yaml(path))
    except ValidationError as error:
        mend = "It must be a list of tools, each with name, description and inputSchema."
        raise EvalkitError(f"client.decoys: {path}: {explain(error)}. {mend}") from None
    return [tool.model_dump(exclude_unset=True) for tool in tools]
