"""One comparison with its findings: in a word for a table, and in full."""

from evalkit.analysis.decision import Choice
from evalkit.analysis.rules.finding import Case, Weight
from evalkit.report import figures, wording
from evalkit.support.words import count, joined

_SAID_BY_THE_FIGURES = ("unproven", "needs_model", "broken_scripts")


def standing(choice: Choice, case: Case) -> tuple[str, str]:
    """A comparison's entry in a table, such as "your call", and the name of the verdict whose colour it gets."""
    word, shade = _standing(choice, case)
    return f"{word} (provisional)" if choice.is_held_up else word, shade


def _standing(choice: Choice, case: Case) -> tuple[str, str]:
    item, lead = case.item, case.lead
    weight = lead and lead.weight
    # Where open trials cannot change the decision, the tasks that they leave unpaired do not hold up the verdict.
    verdict = item.suite.shown if case.has("settled") and weight is not Weight.DOUBT else item.suite.verdict
    word = "not measured" if item.contrast.unreadable else figures.spaced(verdict)
    if item.estimate.exact and verdict == "no_worse" and not (item.estimate.difference or item.pairing.gained.any()):
        word = "same"
    if any(each.replaced for each in case.group.facts if each.variant == case.variant):
        return f"{word}, since edited", "plain"
    if weight is Weight.UNSOUND:
        return "inconclusive" if case.has("no_overlap") else "withheld", "inconclusive"
    if choice.is_ruled_out(item) or weight is Weight.RULES_OUT:
        is_harmed_here = lead and lead.fails_every_gate
        return "worse" if verdict == "worse" else "ruled out" if is_harmed_here else f"{word}, but ruled out", "worse"
    if lead and lead.code == "recheck_due":
        return "to be rechecked", "inconclusive"
    if weight is Weight.TRADE_OFF or (case.merits and weight is Weight.HARM):
        return "your call", "inconclusive"
    if case.has("only_dearer"):
        return "dearer", "inconclusive"
    if case.has("few_tasks", "small_gain") and not case.merits:
        return "narrow gain", "inconclusive"
    if lead and verdict in ("better", "no_worse") and lead.code not in ("incomplete", "needs_model"):
        return f"{word}, in doubt" if weight is Weight.DOUBT else "not shipped", "inconclusive"
    if not lead and not case.has("better") and case.has("fixes_tag", "saving"):
        return "fixes a tag" if case.has("fixes_tag") else "cheaper", "better"
    return word, verdict


def remarks(case: Case, *weights: Weight) -> list[str]:
    """The sentences for a case's findings of these weights, the gravest first. None repeats what the figures say."""
    return [
        text
        for each in sorted(case.findings, key=lambda each: each.weight)
        if each.weight in weights and each.code not in _SAID_BY_THE_FIGURES
        if not (each.code in ("passes_less", "worse") and each.figures["compared"] is case.item)
        if (text := wording.detail(each, case))
    ]


def explanation(case: Case) -> list[str]:
    """All that is said of a comparison: what speaks against it, its verdict, and its figures."""
    item = case.item
    errors = sum(item.sides(case.cells.errors)) if item.suite.verdict != "inconclusive" else 0
    meaning = joined(
        f"This is provisional, with {count(errors, 'trial')} in error left out." if errors else "",
        *remarks(case, *set(Weight) - {Weight.NO_GAIN, Weight.UNPROVEN}),
        figures.conclusion(item),
        figures.task_facts(item),
        size_change(case) if case.group.scripted and item in case.group.comparisons else "",
    )
    return list(filter(None, [meaning, *figures.evidence(item), figures.advice(item), figures.beyond(item)]))


def size_change(case: Case) -> str:
    old, new = (each.size for each in case.facts)
    if old is None or new is None or old == new:
        return ""
    size = f"{count(abs(new - old), 'byte')} {'shorter' if new < old else 'longer'}"
    return f"The presentation is {size}" + (f" ({abs(new / old - 1):.1%})." if old else ".")
