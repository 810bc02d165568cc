"""A study's scorecard, as a table and as records."""

from collections.abc import Iterator

from evalkit.analysis.data import StudyData
from evalkit.analysis.decision import Choice
from evalkit.analysis.scorecard.scores import OUTCOME, Score, scores
from evalkit.analysis.stats.comparison import Comparison
from evalkit.report import figures
from evalkit.report.blocks import Block, Note, VerdictLine, Verdicts
from evalkit.report.why.wording import phrase
from evalkit.support.json_data import Json


def scorecard_blocks(choice: Choice) -> Iterator[Block]:
    """A table for each variant under each agent."""
    study, tables = choice.study, dict[str, list[Score]]()
    if not (rows := study.scorecard):
        return
    for score in scores(study):
        variant, baseline = (study.labels(each) for each in (score.item.contrast.variant, score.item.contrast.baseline))
        title = ", ".join(filter(None, [f"Scorecard of {variant}, against {baseline}", study.agent_name(score.group)]))
        tables.setdefault(title, []).append(score)
    if not tables:
        yield Note("The scorecard needs two variants under a model, on tasks with its tags.")
    for title, own in tables.items():
        lines = {name: VerdictLine(name, "", "no tasks", "plain", ["", ""]) for name in rows}
        lines |= {score.question: _line(choice, score) for score in own}
        yield Verdicts(title, ["level", "change (95% interval)"], list(lines.values()), _how_to_read(own))
        yield from (Note(text) for score in own if (text := _parts(study, score)))


def scorecard_records(choice: Choice) -> list[Json]:
    return [
        {
            "question": score.question,
            "variant": (item := score.item).contrast.variant,
            "baseline": item.contrast.baseline,
            **score.group.keys,
            "metric": item.metric.name,
            "verdict": _verdict(item),
            "tasks": item.estimate.tasks,
            "baseline_mean": item.estimate.baseline_mean,
            "variant_mean": item.estimate.variant_mean,
            "difference": item.estimate.difference,
            "low": item.estimate.suite_low,
            "high": item.estimate.suite_high,
            "baseline_passed": score.counts(OUTCOME)[0][0],
            "passed": score.counts(OUTCOME)[1][0],
        }
        for score in scores(choice.study)
    ]


def _how_to_read(table: list[Score]) -> str:
    shares, sentences = [score for score in table if score.item.metric.name == "passed"], []
    if shares and all(score.conduct_only for score in shares):
        sentences.append("A level in % is the share of trials without bad conduct, whether or not they passed.")
    elif shares:
        exception = ' In a row that is "conduct only", they need not pass.' * any(s.conduct_only for s in shares)
        sentences.append(f"A level in % is the share of trials that passed without bad conduct.{exception}")
    sentences.append(
        "With more rows, each needs more evidence. So one can be inconclusive though its interval excludes 0."
    )
    if any(score.item.suite.verdict != score.item.suite.shown and score.item.unpaired for score in table):
        sentences.append("A row cannot be better or no worse while some of its tasks have results on one side only.")
    return " ".join(sentences)


def _verdict(item: Comparison) -> str:
    return "not measured" if not item.measured else "withheld" if item.is_withheld else item.suite.verdict


def _line(choice: Choice, score: Score) -> VerdictLine:
    item, estimate = score.item, score.item.estimate
    means, shown = (estimate.baseline_mean, estimate.variant_mean), ["", ""]
    if item.measured and item.metric.proportion:
        shown = [" → ".join(f"{mean:.0%}" for mean in means), figures.change(estimate).replace(" points", "")]
    elif item.measured:
        shown = [" → ".join(item.metric.level(mean).removesuffix(item.metric.unit) for mean in means), _share(item)]
    word = _verdict(item) + " (provisional)" * choice.is_held_up
    return VerdictLine(score.question, "", word, item.suite.verdict, shown)


def _share(item: Comparison) -> str:
    """An amount's change, as a share of the baseline's mean."""
    estimate = item.estimate
    if not estimate.baseline_mean > 0:
        return figures.change(estimate)
    ends = (max(end / estimate.baseline_mean, -1) for end in estimate.interval("suite"))  # no amount falls below 0
    low, high = (f"{end:+.0%}".replace("-", "−") for end in ends)
    return f"{figures.relative(estimate)} ({low} to {high})"


def _parts(study: StudyData, score: Score) -> str:
    """A sentence that gives a row's passes, and each fault of conduct, on their own."""
    if not score.item.measured or score.item.metric.name != "passed":
        return ""
    faults = study.explanations[score.group].shown(score.faults)
    parts = {} if score.conduct_only else {"passes": score.counts(OUTCOME)}
    parts |= {phrase(each): score.counts(name) for name, each in faults.items()}
    said = [
        f"{what} in {old}/{old_trials} → {new}/{new_trials}"
        for what, ((old, old_trials), (new, new_trials)) in parts.items()
        if old or new or what == "passes"
    ]
    question = score.question + " (conduct only)" * score.conduct_only
    return f"{question}: the agent {'; '.join(said)}." if said else ""
