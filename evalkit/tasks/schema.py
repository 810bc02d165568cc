"""The JSON Schema of task files, for editors."""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from evalkit.tasks.loading import Include
from evalkit.tasks.mapping import TableMapping
from evalkit.tasks.task import WrittenTask


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def task_schema() -> str:
    adapter: TypeAdapter[object] = TypeAdapter(WrittenTask | list[WrittenTask] | TableMapping | Include)
    schema = adapter.json_schema(schema_generator=_WithoutFieldTitles)
    heading = {"$schema": GenerateJsonSchema.schema_dialect, "title": "evalkit task file"}
    return json.dumps(heading | schema, indent=2) + "\n"
