"""What the calls show, whatever the final answers were."""

from collections.abc import Iterator

import numpy as np

from evalkit.analysis.data import Group
from evalkit.analysis.observed import ToolCalls
from evalkit.analysis.rules.finding import Case, Finding, Weight, found
from evalkit.analysis.stats.inference import excess, excess_p
from evalkit.store.views import sql_text

# A side's calls count as failing if they fail in these shares of all its trials, and of those that made a call.
_MOST_TRIALS, _MOST_CALLING = 0.5, 0.75
_NEW_FAILURES = 3  # so many failing trials are a harm, if the tool never failed under the baseline
_ERRORS = "unnest(string_split(call_errors, chr(10)))"


def working_backend(case: Case) -> Iterator[Finding]:
    if failure := failing_calls(case.group, case.rows):
        yield failure


def failing_calls(group: Group, rows: list[int]) -> Finding | None:
    """A finding if the calls fail under each of these variants, which means that nothing was measured.

    The calls fail if most trials had no call that worked, or called a tool that never did. A trial that passes a
    check of its result does not count, since its task may provoke the error on purpose.
    """
    cells, observed, variant = group.cells, group.observed, group.variants[rows[-1]]
    trials = (cells.trials - cells.errors - cells.unsupported)[rows].sum(axis=1)
    uses = {tool: ToolCalls(*(each[rows].sum(axis=1) for each in use)) for tool, use in observed.tool_use.items()}
    dead = [tool for tool, use in uses.items() if (use.failed == use.calls).all() and use.calls.all()]
    could_be_most = (sum(use.failing for use in uses.values()) > _MOST_TRIALS * trials).all()  # spares a query
    failed, borne_out = (
        (each[rows].sum(axis=1) for each in observed.failing_throughout(dead)) if could_be_most else (0 * trials,) * 2
    )
    if not (failed > _MOST_TRIALS * trials).all():
        if not dead:
            return None
        return found("dead_tools", Weight.NOTE, tools=dead, error=_commonest_error(group, variant, dead[0]))
    least = np.maximum(_MOST_TRIALS * trials, _MOST_CALLING * observed.count("call_outcomes != ''")[rows].sum(axis=1))
    figures = {"trials": int(failed.sum()), "of": int(trials.sum()), "error": observed.commonest(_ERRORS, variant)}
    if (failed - borne_out >= least).all():
        return found("calls_fail", Weight.UNSOUND, **figures)
    return found("passes_despite_errors", Weight.NOTE, **figures) if (failed >= least).all() else None


def _commonest_error(group: Group, variant: str, tool: str) -> str:
    return group.observed.commonest(_ERRORS, variant, f"starts_with(text, {sql_text(f'{tool}: ')})")


def failing_tools(case: Case) -> Iterator[Finding]:
    if case.has("calls_fail") or not case.both_ran.any():
        return
    tools = {
        tool: ToolCalls(*(each[case.rows] * case.both_ran for each in use))
        for tool, use in case.observed.tool_use.items()
    }
    tools = {tool: use for tool, use in tools.items() if use.failed.any()}
    baseline_fails = np.any([use.failed[0] > 0 for use in tools.values()], axis=0)
    for tool, use in tools.items():
        # Compare the tasks on which both called the tool. If the baseline never did, take those where it met no error.
        tasks = use.trials.all(axis=0) if use.trials[0].any() else ~baseline_fails
        shared = ToolCalls(*(each * tasks for each in use))
        if weight := _weight_of_failures(case, shared, len(tools), is_baseline_clean=not baseline_fails.any()):
            error = _commonest_error(case.group, case.variant, tool)
            (old, new), (old_calls, new_calls) = shared.failed.sum(axis=1).tolist(), shared.calls.sum(axis=1).tolist()
            figures = {"old": old, "new": new, "old_calls": old_calls, "new_calls": new_calls}
            where = case.cells.names(shared.failed[1] > 0)
            yield found("tool_errors", weight, tool=tool, error=error.removeprefix(f"{tool}: "), tasks=where, **figures)


def _weight_of_failures(case: Case, use: ToolCalls, failing_tools: int, *, is_baseline_clean: bool) -> Weight | None:
    (old_trials, _), (old, new), calls, failed = (each.sum(axis=1) for each in use)
    if not new or (old_trials and failed[1] / calls[1] <= failed[0] / calls[0]):
        return None
    if failed[1] == calls[1]:  # not one of its calls worked
        worked = old_trials - old
        if worked >= 2 or (worked and is_baseline_clean):
            return Weight.RULES_OUT
    elif not old_trials:
        return None
    if case.group.scripted:  # these are facts. Another presentation may call for another script, with its own errors.
        return Weight.RULES_OUT if not old or not case.has("needs_model") else None
    if not old and new >= _NEW_FAILURES + np.log2(failing_tools):
        return Weight.HARM
    if excess_p(*excess(use.trials[0], use.failing[0], use.trials[1], use.failing[1])) <= case.level(failing_tools):
        return Weight.HARM
    return Weight.NOTE if old_trials and not old else None


def rejected_calls(case: Case) -> Iterator[Finding]:
    """Tell the user if more trials have a call rejected. It blocks nothing: passes and tokens show what that costs."""
    rejected = case.cells.measures.get("rejected_calls")
    if not case.has_passes or not rejected or not rejected.total[case.rows[1]].any():
        return
    trials = rejected.count[case.rows] * case.both_ran
    old, new = np.minimum(case.observed.count("rejected_calls > 0")[case.rows], trials)
    if excess_p(*excess(trials[0], old, trials[1], new)) <= case.level(1):
        counts = {"old": old, "new": new, "old_trials": trials[0], "new_trials": trials[1]}
        yield found("rejected_calls", Weight.NOTE, **{name: int(each.sum()) for name, each in counts.items()})


def changed_outputs(case: Case) -> Iterator[Finding]:
    """A replay has no answer to check. So results that differ from the recording are for the user to read."""
    if changed := case.cells.measures.get("changed_outputs"):
        old, new = np.nan_to_num(changed.mean[case.rows])
        if tasks := case.cells.names((new > old) & case.both_ran):
            yield found("changed_outputs", Weight.TRADE_OFF, tasks=tasks)


def untested_tools(case: Case) -> Iterator[Finding]:
    """Name the tools that the variant changes and that no trial called."""
    old, new = (each.tools for each in case.facts)
    if untested := case.observed.never_called({tool for tool in old | new if old.get(tool) != new.get(tool)}):
        yield found("untested_tools", Weight.NOTE, tools=untested)
