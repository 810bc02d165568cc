"""`evalkit optimize KEY=VALUE …`: have a model reword the texts, and test the best wording on held-out tasks."""

from typing import TYPE_CHECKING

from evalkit.cli.searching import carry_out, parse, print_plan
from evalkit.errors import EvalkitError
from evalkit.terminal import say

if TYPE_CHECKING:
    from evalkit.analysis.searches import Step
    from evalkit.optimize.wording import Texts

_EPILOG = "writer= takes what model= takes. optimize.goal is passed or tokens; optimize.trials limits the tuning."


def main(arguments: list[str]) -> int:
    sweep, dry_run = parse("optimize", arguments, _EPILOG)
    if sweep.writer is None:
        raise EvalkitError("optimize needs a model to write texts, such as writer=anthropic writer.name=NAME.")

    from evalkit.analysis.words import count
    from evalkit.optimize.evolution import Evolution, most_drafts
    from evalkit.optimize.search import Search
    from evalkit.optimize.writer import Writer

    settings = sweep.optimize
    search = Search("optimize", sweep.spec, settings, sweep.study, sweep.results)
    writer = Writer(sweep.writer, search.spec.folder, search.store, search.budget_usd)
    search.notes += writer.notes()
    if not dry_run:
        writer.check_ready()
    drafts = f"{most_drafts(settings):,} drafts of {count(len(search.wording.texts), 'text')}"
    print_plan(search, f"at most {settings.trials:,} trials, and {drafts}")

    def find_finalist() -> "Texts":
        if search.finalist:
            return search.finalist
        say("\nTuning. These figures only steer the search, and are no result.")
        evolution = Evolution(search, settings, writer, _print_step)
        changes = evolution.finalist()
        if evolution.ran_out_of_money:
            say("Tuning ends early, to leave enough of the budget for the held-out trials.")
        return changes

    return carry_out(search, find_finalist, dry_run=dry_run)


def _print_step(step: "Step") -> None:
    from evalkit.analysis.words import count

    remarks = [", ".join(change["name"] for change in step.changes), step.reason]
    if step.pass_rate is not None:
        tokens = f", {step.total_tokens:,.0f} tokens a trial" if step.total_tokens else ""
        remarks.append(f"passes {step.pass_rate:.0%} on {count(step.tasks, 'task')}{tokens}")
    say(f"{step.step:4}  {step.outcome:9}{': '.join(filter(None, remarks))}")
