"""Refusing a scorecard that names an unknown behaviour, whose row would otherwise always look clean."""

from evalkit.errors import EvalkitError, suggest
from evalkit.study.plan import Plan
from evalkit.variants.schemas import top_names


def refuse_unknown_behaviours(plan: Plan) -> None:
    for question, row in plan.spec.scorecard.items():
        for name in row.avoid:
            if problem := _problem(plan, name):
                raise EvalkitError(f"scorecard.{question}.avoid: {name} {problem}")


def _problem(plan: Plan, name: str) -> str | None:
    from evalkit.analysis.explain.behaviours import Kind  # it imports DuckDB

    kind, subject, detail, *_ = [*name.split(":", 2), "", ""]
    tools = [tool for each in plan.subjects for tool in each.advertised.tools]
    tools += [tool for task in plan.tasks for tool in task.tools]
    if kind not in list(Kind):
        return f"is no behaviour. {suggest(kind, list(Kind))}"
    if kind in (Kind.NO_CALL, Kind.GAVE_UP, Kind.ENDING):
        return None
    if kind == Kind.DECLARED:
        declared = {count for each in plan.subjects for count in each.server.behaviour([])}
        return None if subject in declared else f"is not declared by the server. {suggest(subject, declared)}"
    if subject not in (names := {tool["name"] for tool in tools}):
        return f"names no tool of the server. {suggest(subject, names)}"
    known = {each for tool in tools if tool["name"] == subject for each in top_names(tool["inputSchema"])}
    known |= {path for each in plan.subjects for path in each.server.unadvertised_parameters().get(subject, ())}
    if kind in (Kind.PARAMETER, Kind.VALUE) and (parameter := detail.partition("=")[0]) not in known:
        return f"names no parameter of {subject}. {suggest(parameter, known)}"
    return None
