"""What `optimize` and `ablate` share: their settings, their plan and their result on screen."""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING

from evalkit.cli.briefing import command, resume_command
from evalkit.cli.options import command_parser
from evalkit.cli.spending import say_assumed, spending_of
from evalkit.config.arguments import key_of
from evalkit.config.sweep import COMMAND_SETTINGS, Sweep, compose
from evalkit.errors import EvalkitError
from evalkit.store.activity import announcing
from evalkit.support.background import Signalled, stopping_on_signals
from evalkit.support.terminal import say
from evalkit.support.words import count, listing

if TYPE_CHECKING:
    from evalkit.analysis.searches import SearchStep, Sentence
    from evalkit.optimize.search import Search
    from evalkit.optimize.wording import Texts
    from evalkit.store.results import Results

_OPTIMIZE_HELP = (
    "writer= names the model that proposes wordings, and takes the same settings as model=. "
    "optimize.goal is passed or tokens. optimize.trials limits how many trials the search may use."
)


def optimize_command(arguments: list[str]) -> int:
    sweep, dry_run = parse("optimize", arguments, _OPTIMIZE_HELP)
    if sweep.writer is None:
        raise EvalkitError("optimize needs a model to write texts, such as writer=anthropic writer.name=NAME.")

    from evalkit.optimize.evolution import Evolution, most_drafts
    from evalkit.optimize.search import Search
    from evalkit.optimize.writer import Writer

    settings = sweep.optimize
    search = Search("optimize", sweep.spec, settings, sweep.study, sweep.results)
    writer = Writer(sweep.writer, search.spec.folder, search.store, search.budget_usd)
    if not dry_run:
        writer.check_ready()
    drafts = f"{most_drafts(settings):,} drafts of {count(len(search.wording.texts), 'text')}"
    print_plan(search, f"at most {settings.trials:,} trials, and {drafts}")

    def find_finalist() -> "Texts":
        if search.finalist:
            return search.finalist
        say("\nTuning. These figures only steer the search, and are not a result.")
        evolution = Evolution(search, settings, writer, _print_step)
        changes = evolution.finalist()
        search.end_tuning(evolution.stopped)
        say(f"Tuning stopped because {evolution.stopped}.")
        return changes

    return carry_out(search, find_finalist, dry_run=dry_run)


def _print_step(step: "SearchStep") -> None:
    remarks = [", ".join(change["name"] for change in step.changes), step.reason]
    if step.pass_rate is not None:
        tokens = f", {step.total_tokens:,.0f} tokens a trial" if step.total_tokens else ""
        remarks.append(f"passes {step.pass_rate:.0%} on {count(step.tasks, 'task')}{tokens}")
    say(f"{step.step:4}  {step.outcome:9}{': '.join(filter(None, remarks))}")


_ABLATE_HELP = "ablate.trials limits the tuning; ablate.texts names the texts to weigh."
_STYLES = {"helps": "bold green", "may help": "green", "hurts": "red", "no effect seen": "dim", "untested": "dim"}


def ablate_command(arguments: list[str]) -> int:
    sweep, dry_run = parse("ablate", arguments, _ABLATE_HELP)

    from evalkit.analysis.searches import marked_texts
    from evalkit.optimize.ablation import Ablation
    from evalkit.optimize.search import Search

    search = Search("ablate", sweep.spec, sweep.ablate, sweep.study, sweep.results)
    ablation = Ablation(search)
    variants = sum(len(block.present) for block in ablation.blocks)
    trials = sum(len(block.present) * len(block.tasks) for block in ablation.blocks)
    halves = f"that each leave out a random half of {len(ablation.sentences):,} sentences and parameter texts"
    print_plan(search, f"{trials:,} trials of {variants:,} variants {halves}")

    def find_finalist() -> "Texts":
        stored = marked_texts(search.tuning_study.results())
        weighed = [sentence for sentences in stored.values() for sentence in sentences] or ablation.weigh()
        _print_marked(weighed)
        return ablation.shortened(weighed)

    return carry_out(search, find_finalist, dry_run=dry_run)


def _print_marked(weighed: list["Sentence"]) -> None:
    say("\nPoints of pass rate that each adds on the tuning tasks. The intervals hold together at 95%.")
    for name, sentences in groupby(weighed, key=lambda sentence: sentence.name):
        say(f"\n{name}", style="bold")
        for each in sentences:
            effect, low, high = (round(100 * value) for value in (each.effect, each.low, each.high))
            measured = "" if each.mark == "untested" else f"{effect:+4} ({low:+3} to {high:+3})".replace("-", "−")
            figures = f"{measured:17} {each.tokens:4} tokens"
            text = " ".join(each.text.split())
            say(f"  {each.mark:14}{figures}  {text if each.kept else f'[-{text}-]'}", style=_STYLES[each.mark])
    saved, total = sum(each.tokens for each in weighed if not each.kept), sum(each.tokens for each in weighed)
    if saved:
        say(f"\nLeaving out what is marked [-so-] saves an estimated {saved:,} of their {total:,} tokens.")


def parse(name: str, arguments: list[str], epilog: str) -> tuple[Sweep, bool]:
    """The settings, and whether this is a dry run."""
    parser = command_parser(name)
    parser.epilog = f"{epilog} docs/optimizing.md has the rest."
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for a run of one variant")
    parser.add_argument("--dry-run", action="store_true", help="check everything and print the plan; spend nothing")
    parser.add_argument("--detach", action="store_true", help="run in the background, even after you log out")
    options = parser.parse_intermixed_args(arguments)
    takes = [key for key, commands in COMMAND_SETTINGS.items() if name in commands]
    return compose(options.settings, takes=takes), options.dry_run


def print_plan(search: "Search", tuning: str) -> None:
    held_out, repeats = len(search.held_out_tasks), search.held_out_repeats
    say(f"Study {search.held_out_study.name}, from {search.wording.baseline.label}.", style="bold")
    say(f"Tuning, on {count(len(search.tuning_tasks), 'task')}: {tuning}.")
    factors = f"2 variants × {count(held_out, 'task')} × {count(repeats, 'repeat')}"
    say(f"Held out: {factors} = {count(search.held_out_trials, 'trial')}.")
    if search.spec.recheck:
        say(f"Before a Ship, tasks that seem broken run again: at most {search.most_rechecked:,} more trials.")
    if tools := search.certainly_unneeded:
        say(_left_alone(tools), wrap=True)
    if search.budget_usd:
        say(f"Budget: ${search.budget_usd:g} for all of it.")
    if search.earlier_looks:
        say(
            f"Note: held-out tasks have been used {count(search.earlier_looks, 'time')} before in this store. "
            "Using them again needs stronger evidence than new tasks would.",
            style="yellow",
        )
    for note in search.notes:
        say(f"Note: {note}", style="yellow")
    for finding in search.briefing.lint:
        say(f"Lint: {finding}", style="yellow")


def _left_alone(tools: list[str]) -> str:
    return (
        f"The texts of {listing(tools, 10)} are left alone, since no tuning task needs {'them' if tools[1:] else 'it'}."
    )


def carry_out(search: "Search", find_finalist: Callable[[], "Texts"], *, dry_run: bool) -> int:
    """Run the search, and return the exit status. `find_finalist` returns no changes if there is nothing to test."""
    from evalkit.cli.run import progress_bar
    from evalkit.optimize.search import SearchUnfinished

    if dry_run:
        say("Dry run: nothing was run, stored or spent.")
        return 0
    arguments, study = [search.command, *search.spec.command], search.held_out_study.name
    resume = resume_command(arguments, study)
    search.begin()
    try:
        with stopping_on_signals(), announcing(search.store.root, study):
            search.watching = progress_bar
            changes = find_finalist()
            if tools := [tool for tool in search.unneeded_tools(changes) if tool not in search.certainly_unneeded]:
                say(f"\n{_left_alone(tools)}", wrap=True)
            if changes:
                say("\nTesting the finalist on the held-out tasks.")
                search.confirm(changes)
    except KeyboardInterrupt as interrupt:
        say(f"\nStopped. What was paid for is stored. Resume with:\n  {resume}", stderr=True)
        return 128 + interrupt.number if isinstance(interrupt, Signalled) else 130
    except SearchUnfinished as error:
        resume = resume_command(arguments, study, error.budget_needed)
        say(f"\n{error}\nThere is no result yet. Resume with:\n  {resume}", stderr=True)
        return 1
    except EvalkitError as error:
        raise EvalkitError(f"{error}\nOnce that is fixed, resume with:\n  {resume}") from error
    if changes:
        _conclude(search, changes)
    else:
        _print_spending_and_report(search, search.tuning_study.results())
        say("Keep the baseline: tuning found nothing to test, so the held-out tasks were not used.", style="bold")
    return 0


def _conclude(search: "Search", changes: "Texts") -> None:
    """Print the finalist and the held-out study's decision. A finalist to ship is written to conf/variant/."""
    from evalkit.report.formats.terminal import print_outline
    from evalkit.report.outline import Outline

    label, results = search.finalist_label(changes), search.held_out_study.results()
    say(f"\n--- {search.wording.baseline.label}\n+++ {label}", style="bold")
    for edit in search.wording.edits(changes):
        say(edit.as_diff())
    outline = Outline.of(results, detailed=False)
    decision = outline.decision
    say("\nOn the held-out tasks:", style="bold")
    print_outline(outline, titled=False, with_step=decision.action != "ship")
    _print_spending_and_report(search, results)
    if decision.action == "ship":
        where = [each for each in search.spec.command if key_of(each).partition(".")[0] in ("server", "experiment")]
        say(f"Confirmed: {search.wording.write_variant(label, changes, search.spec.folder)}", style="bold green")
        say(f"To ship it:\n  {command(['export', *where, f'variant={label}'])}")


def _print_spending_and_report(search: "Search", results: "Results") -> None:
    from evalkit.report.formats.page import write_report

    say()
    if spent := search.spent_usd():
        say(f"Spent: ${spent:,.4f} in all.")
    say_assumed(spending_of(results.root, [search.tuning_study.name, search.held_out_study.name]))
    say(f"Report: {write_report(results)}")
