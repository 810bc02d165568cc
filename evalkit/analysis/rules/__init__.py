"""The whole policy for Ship: a variant ships when it has a merit, and no finding blocks it.

Each agent is judged apart, and `agents.py` then joins them. docs/decision.md gives the same policy to users.

A rule is a function from a `Case` to findings. To add one, write it and name it below. Until `report/wording.py` has a
sentence for its code, a finding is shown as that code and its figures.
"""

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.rules import calls, cost, gains, harms, precedents, soundness, tasks
from evalkit.analysis.rules.finding import Case, Rule
from evalkit.analysis.stats.comparison import Comparison

_SOUND_FIGURES: list[Rule] = [
    soundness.unpaired_tasks,  # both sides have every task
    soundness.graders,  # the same checks graded both
    soundness.unmocked_calls,  # the verdict does not depend on calls that no mock answered
    soundness.no_passes,  # some trial passed
    soundness.redraws,  # the verdict does not depend on trials that were drawn again
    soundness.unread_answers,  # nor on answers that could not be read
    soundness.cached_replies,
]

# The effect of a setting, or a comparison on a part of the trials, is no candidate. It gets these rules alone.
ON_ANY_COMPARISON: list[Rule] = [*_SOUND_FIGURES, harms.loss]

# A rule may look at what the earlier ones found.
RULES: list[Rule] = [
    # Can the two sides be compared?
    calls.working_backend,  # some calls worked
    *_SOUND_FIGURES,
    soundness.same_model,  # the provider served one model to both
    soundness.fresh_baseline,  # the baseline ran beside it, and does as it did before
    soundness.change_was_seen,  # a model read the change
    # What is there to ship it for?
    tasks.fixed_tag,  # it fixes the tasks of a tag
    cost.saving,  # it saves 5% or more, and not by failing
    gains.broad_gain,  # it is better by 5 points or more, on more than two tasks
    gains.within_margin,  # it is no worse, by the user's margin
    # What speaks against it?
    calls.failing_tools,  # a tool fails more often
    calls.rejected_calls,  # more of its calls are unreadable or invalid. This is only noted.
    harms.failing_checks,  # it fails a critical check, makes forbidden calls, or fails a kind of check more often
    harms.loss,  # it is worse overall, or loses a task
    calls.changed_outputs,  # a replay's results differ from the recording
    harms.failing_tags,  # it is worse on a tag
    harms.worse_rows,  # it is worse on a row of the scorecard
    tasks.broken_tasks,  # it breaks more tasks than it fixes
    cost.dearer,  # a passed trial costs over half as much again
    precedents.other_studies,  # another study disagrees, or a search tuned it on these tasks
    # Is the evidence enough?
    gains.enough_evidence,  # it has a merit, and a saving risks no more than the margin, or else 5 points
    gains.search_goal,  # a search's finalist did what the search was for
    # Was all of it tested?
    calls.untested_tools,
    soundness.edited_files,
]


def judge(study: StudyData, group: Group, item: Comparison, rules: list[Rule] = RULES) -> Case:
    case = Case(study, group, item)
    for rule in rules:
        case.findings += list(rule(case))
    return case
