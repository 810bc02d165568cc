"""`evalkit draft KEY=VALUE …`."""

import shlex
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.cli.options import command_parser
from evalkit.cli.spending import say_assumed
from evalkit.errors import EvalkitError
from evalkit.support.terminal import say
from evalkit.variants.axes import SETTINGS

if TYPE_CHECKING:
    from evalkit.config.sweep import Sweep
    from evalkit.draft.briefs import Brief
    from evalkit.draft.drafter import Drafter
    from evalkit.drivers.model.assistant import Assistant
    from evalkit.drivers.model.settings import ModelSettings
    from evalkit.tasks import Task

DEFAULT_SUITE = "drafted"
_AT_ONCE = 4
_OF_THE_PRESENTATION = {"server", "variant", "overrides", "languages", "hide", "description", "instructions", "tool"}
_OF_THE_PRESENTATION |= {key for key, axis in SETTINGS.items() if axis.can_be_served}
_USED = {*_OF_THE_PRESENTATION, "experiment", "tasks", "redact", "limits", "budget_usd", "concurrency"}
_OF_THE_WRITER = {"writer", "model", "driver"}


def draft_command(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.each < 1 or options.pairs < 0:
        parser.error("--each must be at least 1, and --pairs at least 0")
    if options.output and options.output.suffix not in (".yaml", ".yml"):
        parser.error("--output must end in .yaml")
    sweep = _composed(options.settings)
    model, writer = _writer(sweep)

    from functools import partial

    from evalkit.blame import Event
    from evalkit.cli.briefing import print_estimate, warn_of_small_budget
    from evalkit.cli.variants import observed_variants
    from evalkit.draft.briefs import SYSTEM, briefs_for
    from evalkit.draft.drafter import Drafter, DraftFile, new_path, prompts_for
    from evalkit.draft.review import Review
    from evalkit.money.estimate import estimate_questions
    from evalkit.support.background import run_async, stopping_on_signals
    from evalkit.variants.presentation import BYTES_PER_TOKEN

    folder, existing = _suite(sweep)
    output = DraftFile(options.output or new_path(folder), model.name)
    if not options.dry_run:
        writer.check_ready()
    variants = observed_variants([each for each in options.settings if _group(each) not in _OF_THE_WRITER])
    server = variants[0].advertised
    if not server.tools:
        raise EvalkitError("The server lists no tools, so there is nothing to write tasks for.")
    if not (prompts := prompts_for(briefs_for(server, options.each, options.pairs), server, existing)):
        say(f"The suite already has {options.each} drafted tasks of each kind. For more, raise --each.")
        return 0
    wanted = sum(brief.count for brief in prompts)
    say(f"Asking {model.name} for {wanted} tasks on {len(server.tools)} tools, in {len(prompts)} requests.")
    sizes = [len(f"{SYSTEM}{prompt}".encode()) / BYTES_PER_TOKEN for prompt in prompts.values()]
    estimate = estimate_questions(writer, len(prompts), (min(sizes), max(sizes)))
    if options.dry_run:
        print_estimate(estimate, len(prompts), "request", "their size and a guess at each reply's length")
        warn_of_small_budget(estimate, len(prompts), sweep.spec.budget_usd)
        say(f"They would go to {output.path}. Nothing was sent.")
        return 0

    review = Review(server, [variant.presentation for variant in variants], existing)
    drafter = Drafter(writer, review, output, sweep.spec.budget_usd, _say_reply)
    at_once = sweep.spec.concurrency or (
        len(prompts) if model.batch else 1 if model.provider == "compatible" else _AT_ONCE
    )
    try:
        with stopping_on_signals():
            run_async(partial(drafter.run, prompts, at_once))
    finally:
        _say_outcome(drafter)
    if isinstance(drafter.fault, EvalkitError):
        raise drafter.fault
    if drafter.fault:
        say(f"Stopped early: {drafter.fault}", stderr=True)
        if drafter.fault.event is Event.OUT_OF_BUDGET:
            needed = estimate.outlook(len(prompts)).budget_for(len(prompts) - drafter.answered, 0)
            say(f"budget_usd={needed:g} should cover the rest.", stderr=True)
    if not options.output and (drafter.fault or len(output.tasks) < wanted):
        say(f"Run it again to ask for just the tasks that {folder} still lacks.")
    if output.tasks:
        _say_next(options.settings, options.output or folder, [] if options.output else existing)
    return 1 if drafter.fault or not output.tasks else 0


def _parser() -> ArgumentParser:
    parser = command_parser("draft")
    parser.epilog = "Exits with 1 when it stopped early or kept no task. No tool is called, and no file overwritten."
    about = "the server as for a run; writer= (or model=) and its name; tasks=, budget_usd=, concurrency="
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help=about)
    parser.add_argument(
        "--each", type=int, default=4, metavar="N", help="tasks for each tool, each pair and no tool (default: 4)"
    )
    parser.add_argument("--pairs", type=int, default=5, metavar="N", help="most pairs of look-alike tools (default: 5)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: a new file in the folder of tasks=")
    parser.add_argument("--dry-run", action="store_true", help="print the plan; send nothing to the writer")
    return parser


def _group(setting: str) -> str:
    return setting.partition("=")[0].lstrip("+~").partition(".")[0]


def _composed(settings: list[str]) -> "Sweep":
    from evalkit.config.sweep import compose

    groups = set(map(_group, settings))
    implied = ["driver=model"] if "model" in groups and "driver" not in groups else []
    sweep = compose([*settings, *implied], takes=["writer"])
    for group in sorted(groups - _USED - _OF_THE_WRITER):
        raise EvalkitError(f"draft runs no trials, so it does not take {group}. Leave it out.")
    if sweep.writer and groups & {"model", "driver"}:
        raise EvalkitError("draft uses one model. Give writer= or model=, not both.")
    return sweep


def _writer(sweep: "Sweep") -> tuple["ModelSettings", "Assistant"]:
    from evalkit.drivers.model.assistant import Assistant
    from evalkit.money.estimate import refuse_unpriced

    models = [sweep.writer] if sweep.writer else [arm.model for arm in sweep.spec.arms]
    model, group = models[0], "writer" if sweep.writer else "model"
    if model is None or any(other != model for other in models):
        raise EvalkitError("draft needs one model to write the tasks, such as writer=anthropic writer.name=NAME.")
    writer = Assistant(model, sweep.spec.folder, group)
    refuse_unpriced(sweep.spec.budget_usd, writer, model.name, group)
    return model, writer


def _suite(sweep: "Sweep") -> tuple[Path, list["Task"]]:
    """The folder for the new file, and the tasks that it adds to."""
    from evalkit.support.paths import SHIPPED
    from evalkit.tasks.loading import load_tasks, locate, suites
    from evalkit.tasks.selection import Selection

    project = sweep.spec.folder
    places = [locate(source, project).absolute() for source in sweep.spec.tasks or []]
    own = [place for place in places if place.is_dir() and place not in suites(SHIPPED).values()]
    folder = own[0] if own else project / "experiments/suites" / DEFAULT_SUITE
    filled = [str(place) for place in (*places, folder) if place.is_file() or any(place.rglob("*.y*ml"))]
    existing = load_tasks(filled, Selection(slow=True), project=project) if filled else []
    return folder.relative_to(project) if folder.is_relative_to(project) else folder, existing


def _say_reply(brief: "Brief", kept: int) -> None:
    say(f"  {brief.name}: kept {kept} of {brief.count}")


def _say_outcome(drafter: "Drafter") -> None:
    output = drafter.output
    if output.tasks:
        clusters = len({task["cluster"] for task in output.tasks})
        say(f"Wrote {len(output.tasks)} model-written tasks in {clusters} clusters to {output.path}")
    else:
        say("No task was written.")
    if output.reasons:
        reasons = ", ".join(f"{reason} ({count})" for reason, count in output.reasons.most_common())
        say(f"Rejected: {reasons}. See {output.rejected_path}")
    if drafter.spending.spent_usd:
        say(f"Spent ${drafter.spending.spent_usd:.4f}.")
    say_assumed(drafter.spending)


def _say_next(settings: list[str], tasks: Path, beside: list["Task"]) -> None:
    from evalkit.draft.starters import STARTER

    kept = [each for each in settings if _group(each) in {*_OF_THE_PRESENTATION, "experiment", "limits"}]
    if any(STARTER in task.tags for task in beside):
        kept.append(f"select.without={STARTER}")
    command = shlex.join([*kept, f"tasks={tasks}"])
    say("\nRead them, since a model can be wrong about the right tool. Then run them:")
    say(f"  evalkit {command} budget_usd=1 driver=model model=anthropic model.name=NAME")
