"""Carrying out a plan: check it on real servers, run what is missing, and end with the comparison."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from evalkit.config.arguments import key_of
from evalkit.config.sweep import Sweep
from evalkit.errors import EvalkitError
from evalkit.servers.workspace import remove_abandoned
from evalkit.store.compaction import compact
from evalkit.store.layout import FORMAT_FILE, check_format
from evalkit.store.ledger import Ledger
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.background import run_async
from evalkit.study.briefing import brief, command, list_arms
from evalkit.study.execution import execute
from evalkit.study.inheritance import only_resumes
from evalkit.study.plan import Plan
from evalkit.study.pool import can_afford
from evalkit.study.preflight import observe, prove_isolation, refuse_foreign_recordings, refuse_unknown_calls
from evalkit.study.register import Registration, Sent
from evalkit.terminal import say
from evalkit.variants.presentation import compact as to_json

if TYPE_CHECKING:
    from evalkit.drivers.model import ModelDriver
    from evalkit.store.results import Results


def conduct(runs: Sequence[tuple[Plan, Sweep]], typed: Sequence[str], *, dry_run: bool) -> "Results | None":
    """There are several runs when a study that several commands built is resumed. Together they are one look."""
    plan, sweep = runs[-1]
    if (plan.root / FORMAT_FILE).exists():
        check_format(plan.root)
    remove_abandoned()
    ledger = Ledger(plan.root, plan.study)
    registrations: list[Registration] = []  # all before the first trial, so that a stop forgets none
    for run in runs:
        extended = any(registration.extends for registration in registrations)
        registrations.append(_prepare(*run, ledger, same_look=extended, dry_run=dry_run))
    if dry_run:
        say("Dry run: nothing was run, stored or spent.")
        return None

    resume = _resume_command(plan, sweep.arguments if len(runs) == 1 else typed)
    for registration, (_, own) in zip(registrations, runs, strict=True):
        _carry_out(registration, own, ledger, resume)
    if any(_remaining(each, ledger) for each, _ in runs):
        return _conclude(plan, ledger, f"Resume with:\n  {resume}")
    if only_resumes(typed):
        return _conclude(plan, ledger, "The study's settings no longer give them. Restore their tasks and texts.")
    whole = _resume_command(plan, [argument for argument in typed if key_of(argument) == "results"])
    return _conclude(plan, ledger, f"Earlier runs planned them. Resume with:\n  {whole}")


def _remaining(plan: Plan, ledger: Ledger) -> int:
    return sum(slot.trial_id not in ledger.finished for slot in plan.slots())


def _resume_command(plan: Plan, arguments: Sequence[str]) -> str:
    return command([*(argument for argument in arguments if key_of(argument) != "study"), f"study={plan.study}"])


def _prepare(plan: Plan, sweep: Sweep, ledger: Ledger, *, same_look: bool, dry_run: bool) -> Registration:
    drivers = _model_drivers(plan)
    run_async(partial(observe, plan.subjects))
    refuse_foreign_recordings(plan)
    refuse_unknown_calls(plan)
    registration = Registration(plan, same_look=same_look)
    sent: Sent = {
        (arm.subject.label, arm.model, arm.client): to_json(drivers[index].sent(arm.subject.presentation))
        for index, arm in enumerate(plan.arms)
        if arm.model and arm.client
    }
    remaining = _remaining(plan, ledger)
    brief(registration, sweep.arguments, sent, remaining)
    if not dry_run:
        create_store(plan.root)  # a folder can be denied to trials only once it exists
    if remaining:
        run_async(partial(prove_isolation, plan), meanwhile=_import_ahead)
    if dry_run:
        list_arms(plan)
    else:
        registration.write(sweep.arguments, sent)
    return registration


def _carry_out(registration: Registration, sweep: Sweep, ledger: Ledger, resume: str) -> None:
    plan = registration.plan
    try:
        if remaining := _remaining(plan, ledger):
            execute(plan, sweep, ledger, remaining)
        compact(StudyWriter(plan.root, plan.study))
    except KeyboardInterrupt:
        with suppress(OSError):  # after SIGHUP there is no terminal
            say(f"\nStopped. Finished trials are stored. Resume with:\n  {resume}", stderr=True)
        raise
    except EvalkitError as error:
        with suppress(EvalkitError):  # the cause may be a full disk
            registration.withdraw_unused_models(ledger)
        raise EvalkitError(
            f"{error}\nFinished trials are stored. Once that is mended, resume with:\n  {resume}"
        ) from error
    ledger.refresh()


def _import_ahead() -> None:
    """While the proof waits for Console, a core is free for what the store and the report will import."""
    for module in ("pandas", "evalkit.report.terminal", "evalkit.report.page"):
        import_module(module)


def _model_drivers(plan: Plan) -> dict[int, "ModelDriver"]:
    """By arm. Making one checks its extra and its key, and sends nothing."""
    if not any(arm.model for arm in plan.arms):
        return {}
    from evalkit.drivers.model import ModelDriver

    made: dict[tuple[str, str | None], ModelDriver] = {}
    for arm in plan.arms:
        if arm.model and arm.settings.model and (arm.model, arm.client) not in made:
            made[arm.model, arm.client] = ModelDriver(arm.settings.model, arm.settings.client)
            if plan.settings.budget_usd and not made[arm.model, arm.client].priced:
                raise EvalkitError(
                    f"budget_usd cannot be kept: the prices of {arm.model} are unknown. "
                    "Give model.prices.input and model.prices.output, in US dollars per million tokens."
                )
    return {index: made[arm.model, arm.client] for index, arm in enumerate(plan.arms) if arm.model}


def _conclude(plan: Plan, ledger: Ledger, to_finish: str) -> "Results":
    from evalkit.report.page import write_report
    from evalkit.report.terminal import print_comparison
    from evalkit.store.results import load

    results = load(plan.root, plan.study)
    say()
    print_comparison(results)
    say()
    if ledger.spent:
        say(f"Spent: ${ledger.spent:,.4f}, over all attempts of the study.")
    say(f"Report: {write_report(results)}")
    if unfinished := results.rows("FROM unfinished ORDER BY status, task, variant, repeat"):
        say(f"\nThe study is incomplete: {len(unfinished):,} of its trials are missing or ended in error.", stderr=True)
        for trial in unfinished[:20]:
            arm = ", ".join(filter(None, [trial["variant"], trial["model"], trial["client"]]))
            reason = f": {trial['reason']}" if trial["reason"] else ""
            say(f"  {trial['status']}: {trial['task']}, {arm}, repeat {trial['repeat']}{reason}", stderr=True)
        if unfinished[20:]:
            say("  … the view `unfinished` has them all.", stderr=True)
        if (budget := plan.settings.budget_usd) and not can_afford(ledger, budget, running=0):
            say(f"budget_usd={budget:g} does not cover another trial. Raise it when you resume.", stderr=True)
        say(to_finish, stderr=True)
    return results
