"""Rules on whether a comparison is sound: only the variant differs between the sides, and a model saw the change."""

from collections.abc import Iterator

import numpy as np

from evalkit.analysis.observed import UNGRADED
from evalkit.analysis.rules.finding import Case, Finding, Weight, found
from evalkit.analysis.stats.inference import ALPHA, disagreement_p

_OTHER_MODEL = 0.25  # how much more of one side's trials a model must have served
_OLDEST_BASELINE = 7  # days. A fresh round checks the baseline's earlier trials only roughly.


def unpaired_tasks(case: Case) -> Iterator[Finding]:
    """A gain on some tasks is no reason to ship while others are unaccounted for.

    Trials that a resume will run are only noted here. `gaps.py` asks whether they could change the decision.
    """
    pairing, names = case.item.pairing, case.cells.names
    if not_arisen := names(pairing.not_arisen):
        yield found("no_situation", Weight.TRADE_OFF, tasks=not_arisen)
    if lost := names(pairing.lost & ~pairing.dropped & ~pairing.not_arisen):
        yield found("not_run", Weight.NOTE, tasks=lost)
    if absent := names(pairing.absent):
        yield found("absent", Weight.NOTE if case.study.missing else Weight.DOUBT, tasks=absent)
    if unmeasured := names(pairing.unmeasured):
        yield found("unmeasured", Weight.DOUBT, tasks=unmeasured)
    if not pairing.tasks and not pairing.dropped.any() and not case.item.contrast.unreadable:
        yield found("no_overlap", Weight.UNSOUND)


def graders(case: Case) -> Iterator[Finding]:
    if tasks := case.cells.names(case.item.pairing.mixed_graders):
        yield found("mixed_graders", Weight.UNSOUND, tasks=tasks)


def no_passes(case: Case) -> Iterator[Finding]:
    if case.item.never_passed:
        unanswered = case.observed.failed_checks.get(UNGRADED, 0 * case.cells.trials)
        has_no_answer = sum(case.item.sides(unanswered)) >= sum(case.item.pairing.trials)
        yield found("no_answers" if has_no_answer else "never_passed", Weight.UNSOUND)


def redraws(case: Case) -> Iterator[Finding]:
    if strict := case.item.on_passes.if_not_redrawn:
        old, new = case.item.sides(case.cells.redrawn[0])
        yield found("redraws", Weight.UNSOUND, old=old, new=new, verdict=strict.suite.verdict)


def unmocked_calls(case: Case) -> Iterator[Finding]:
    old, new = case.item.sides(case.cells.unmocked[0])
    if case.item.on_passes.needs_mocks:
        yield found("unmocked_calls", Weight.UNSOUND, old=old, new=new)
    elif old + new:
        yield found("few_unmocked_calls", Weight.NOTE, trials=old + new)


def unread_answers(case: Case) -> Iterator[Finding]:
    passes = case.item.on_passes
    if lenient := passes.if_read:
        old, new = case.item.sides(case.cells.unread)
        is_doubt = lenient.suite.verdict != passes.suite.verdict
        scope, test, weight = (
            ("on", lenient.suite, Weight.DOUBT) if is_doubt else ("beyond", lenient.general, Weight.NOTE)
        )
        yield found("unread_answers", weight, old=old, new=new, verdict=test.verdict, scope=scope)


def cached_replies(case: Case) -> Iterator[Finding]:
    if trials := sum(case.item.sides(case.cells.cached)):
        yield found("cached_replies", Weight.NOTE, trials=trials)


def same_model(case: Case) -> Iterator[Finding]:
    if not case.item.measured or case.group.scripted:
        return
    old, new = (case.observed.served.get(each.variant, {}) for each in case.facts)
    totals = sum(old.values()), sum(new.values())
    for model in old | new if all(totals) else ():
        counts = totals[0], old.get(model, 0), totals[1], new.get(model, 0)
        is_apart = abs(counts[1] / counts[0] - counts[3] / counts[2]) > _OTHER_MODEL
        if old.keys().isdisjoint(new) or (is_apart and disagreement_p(*map(np.atleast_1d, counts)) < 0.01):
            yield found("other_model", Weight.UNSOUND, old=sorted(old), new=sorted(new))
            return


def fresh_baseline(case: Case) -> Iterator[Finding]:
    """The model or the server may have changed before a variant joined the study."""
    if not case.has_passes:
        return
    old, new = case.facts
    if old.began and new.began and new.began - old.began > _OLDEST_BASELINE:
        yield found("old_baseline", Weight.DOUBT, days=int(new.began - old.began))
    first, joined = (min(look for look, added in case.cells.looks.items() if added[row].any()) for row in case.rows)
    if joined <= first:
        return
    earlier, fresh = (
        [each[case.rows[0]] for each in case.observed.tally(f"look {sign} {joined}")] for sign in ("<", ">=")
    )
    if not fresh[0].any():
        yield found("never_beside_baseline", Weight.DOUBT)
    elif disagreement_p(*earlier, *fresh) <= ALPHA:
        before, beside = (passes.sum() / trials.sum() for trials, passes in (earlier, fresh))
        yield found("drifted_baseline", Weight.UNSOUND, before=before, beside=beside)


def change_was_seen(case: Case) -> Iterator[Finding]:
    old, new = case.facts
    is_changed = not old.digests.presentation_digest or old.digests[0] != new.digests[0]
    only_shapes_results = is_changed and old.unshaped and old.unshaped == new.unshaped
    reshaped = case.cells.measures.get("changed_results")
    if old.received and old.received == new.received:
        yield found("unseen", Weight.NO_GAIN) if is_changed else found("identical", Weight.NOTE)
    elif only_shapes_results and reshaped and not reshaped.total[case.rows].any():
        yield found("changed_no_result", Weight.NO_GAIN)
    elif is_changed and case.group.scripted:
        yield found("needs_model", Weight.DOUBT)


def edited_files(case: Case) -> Iterator[Finding]:
    if files := case.facts[1].edited_files:
        yield found("edited_since", Weight.NOTE, files=list(files))
