"""Refusing a scorecard that names an unknown behaviour, whose row would otherwise always look clean."""

from evalkit.errors import EvalkitError, suggest
from evalkit.study.plan import Plan
from evalkit.support.json_data import Json
from evalkit.variants.schemas import expanded, top_names


def refuse_unknown_behaviours(plan: Plan) -> None:
    for question, row in plan.spec.scorecard.items():
        for name in row.avoid:
            if problem := _problem(plan, name):
                raise EvalkitError(f"scorecard.{question}.avoid: {name} {problem}")


def _problem(plan: Plan, name: str) -> str | None:
    from evalkit.analysis.explain.behaviours import ENDINGS, Kind, parts_of  # it imports DuckDB

    kind, subject, detail = parts_of(name)
    tools = [tool for each in plan.subjects for tool in each.advertised.tools]
    tools += [tool for task in plan.tasks for tool in task.tools]
    if kind not in list(Kind):
        return f"is no behaviour. {suggest(kind, list(Kind))}"
    if kind in (Kind.NO_CALL, Kind.GAVE_UP):
        return f"has a part too many. Write {kind}." if name != kind else None
    if detail and kind not in (Kind.ERROR, Kind.PARAMETER, Kind.VALUE, Kind.NEXT, Kind.BEFORE):
        return f"has a part too many. Write {kind}:{subject}."
    if kind == Kind.ENDING:
        return None if subject in ENDINGS else f"names no ending. {suggest(subject, ENDINGS)}"
    if kind == Kind.DECLARED:
        declared = {count for each in plan.subjects for count in each.server.behaviour([])}
        return None if subject in declared else f"is not declared by the server. {suggest(subject, declared)}"
    names = {tool["name"] for tool in tools}
    for named in (subject, detail) if kind in (Kind.NEXT, Kind.BEFORE) else (subject,):
        if named not in names:
            return f"names no tool of the server with {named!r}. {suggest(named, names)}"
    if kind not in (Kind.PARAMETER, Kind.VALUE):
        return None

    schemas = [tool["inputSchema"] for tool in tools if tool["name"] == subject]
    known = {each for schema in schemas for each in top_names(schema)}
    known |= {path for each in plan.subjects for path in each.server.unadvertised_parameters().get(subject, ())}
    parameter, equals, value = detail.partition("=")
    if parameter not in known:
        return f"names no parameter of {subject}. {suggest(parameter, known)}"
    if bool(equals) != (kind == Kind.VALUE):
        return f"must be parameter:{subject}:{parameter}, or value:{subject}:{parameter}=VALUE."
    choices = {choice for schema in schemas for choice in _choices(schema, parameter)}
    if equals and choices and value not in choices:
        return f"names no value of {parameter}. {suggest(value, choices)}"
    return None


def _choices(schema: Json, parameter: str) -> list[str]:
    """The texts that the parameter may be, if its schema lists them and allows nothing else but null."""
    own = [node.get("properties", {}).get(parameter) for node in expanded(schema, schema)]
    nodes = [node for each in own for node in expanded(each, schema)]
    if any("enum" not in node and node.get("type", "null") != "null" for node in nodes):
        return []
    choices = [choice for node in nodes for choice in node.get("enum", ()) if choice is not None]
    return choices if all(isinstance(choice, str) for choice in choices) else []
