"""A task's `elicitation`: how the user answers a server's questions."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from itertools import chain, repeat
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from evalkit.blame import Event, Incident
from evalkit.errors import suggest
from evalkit.support.json_data import Json, to_json
from evalkit.support.yaml_files import typed
from evalkit.tasks.fields import decoded, listed
from evalkit.tasks.filling import fitted
from evalkit.variants.schemas import schema_problem

UserReply = Literal["decline", "cancel"] | dict[str, Any]
Replies = Annotated[
    list[UserReply],
    BeforeValidator(lambda value: listed(decoded(value)), json_schema_input_type=UserReply | list[UserReply]),
]

_BOOLEANS = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}


def answering(replies: Sequence[UserReply], *, fit: bool) -> Callable[[Json], Json]:
    """A function that answers a server's forms with `replies` in turn. The last reply is repeated."""
    in_turn = chain(replies, repeat(replies[-1] if replies else "decline"))

    def answer(form: Json) -> Json:
        if isinstance(reply := next(in_turn), str):
            return {"action": reply}
        as_written = {name: typed(value) for name, value in reply.items() if name in form.get("properties", {})}
        return {"action": "accept", "content": _filled_in(form, reply) if fit else as_written}

    return answer


def _filled_in(form: Json, reply: Json) -> Json:
    """Fill in a form from a reply, and check the result against the form's schema.

    One reply may serve several forms, so a field that this form lacks is dropped, unless it looks like a typo.
    """
    fields = form.get("properties", {})
    unanswered = fields.keys() - reply.keys()
    for name in sorted(reply.keys() - fields.keys()):
        if unanswered and (unanswered == fields.keys() or get_close_matches(name, unanswered)):
            mend = suggest(name, unanswered)
            raise Incident(Event.SETUP_FAULT, f"elicitation: the server's form has no field {name!r}. {mend}")
    content = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    content |= {name: _as_asked(value, fields[name]) for name, value in reply.items() if name in fields}
    if problem := schema_problem(content, form):
        raise Incident(Event.SETUP_FAULT, f"elicitation: the answer does not fit the server's form: {problem}")
    return content


def _as_asked(value: Any, field: Json) -> Any:
    if field.get("type") == "array":
        return [_as_asked(item, {"type": "string"}) for item in listed(value)]
    if isinstance(value, dict | list):
        return typed(value)
    text = value if isinstance(value, str) else to_json(value)
    return _BOOLEANS.get(text.lower(), text) if field.get("type") == "boolean" else fitted(text, [field])
