"""A task's own tools, and its instruction."""

import pytest

from evalkit.errors import EvalkitError
from evalkit.variants.schemas import schema_problem
from tests.support.attempts import make_task


def schema_of(**properties):
    tool = {"name": "f", "parameters": {"type": "dict", "properties": properties}}
    return make_task(tools=[tool], check={"first_call": "f"}).tools[0]["inputSchema"]


def test_the_types_of_other_languages_are_validated_as_json_types():
    schema = schema_of(a={"type": "String"}, b={"anyOf": [{"type": ["long", "None"]}]}, c={"type": "any"})
    assert schema_problem({"a": "x", "b": 1, "c": []}, schema) is None
    assert all(schema_problem(wrong, schema) for wrong in ({"a": 1}, {"b": "x"}))
    with pytest.raises(EvalkitError, match="'Widget' is not a JSON Schema type"):
        schema_of(a={"type": "Widget"})


def test_a_task_with_followups_does_not_say_that_nobody_replies():
    assert "nobody can reply" in make_task().system_prompt()
    assert "nobody" not in make_task(followups="And then?").system_prompt()
