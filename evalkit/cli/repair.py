"""`evalkit repair` and `evalkit merge`: looking after a store."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalkit.cli.options import command_parser, store_parser

if TYPE_CHECKING:
    from evalkit.store.repair import Repair, Salvage


def repair_command(arguments: list[str]) -> int:
    parser = store_parser("repair", default_study="all of them")
    parser.epilog = "Exit status: 0 when nothing was lost; 1 when something was; 2 for bad input."
    options = parser.parse_args(arguments)

    import warnings

    from evalkit.errors import StoreWarning
    from evalkit.store.folders import DAMAGED, FORMAT_FILE, stored_format, study_folder, write_format
    from evalkit.store.progress import lost_settings_message
    from evalkit.store.repair import Repair, repair
    from evalkit.store.results import find_studies
    from evalkit.store.writer import create_store
    from evalkit.support.terminal import say

    with warnings.catch_warnings(action="ignore", category=StoreWarning):  # they would advise this command
        root, studies = find_studies(options.results, options.study)
        if lacks_format := stored_format(root) is None:
            write_format(root)
            say(f"Wrote {root / FORMAT_FILE} again.")
        repairs = {study: done for study in studies if (done := repair(root, study)) != Repair()}
    if any(done.restored or done.salvaged for done in repairs.values()):
        create_store(root)  # what was written may be in a newer format than the rest
    if not repairs and not lacks_format:
        say("No damage found.")
    for study, done in repairs.items():
        say(f"Study {study}", style="bold")
        for line in _findings(done):
            say(f"  {line}")
        if (folder := study_folder(root, study) / DAMAGED).is_dir():
            say(f"  Damaged files are kept in {folder}.")
        if done.lost_settings:
            say(f"  {lost_settings_message(root, study, done.lost_settings[0])}")
        else:
            for line in _next_steps(done, study, options.results):
                say(f"  {line}")
    return int(any(map(_has_losses, repairs.values())))


def _findings(done: "Repair") -> Iterator[str]:
    for name in done.restored:
        yield f"{name}: restored whole."
    for name, salvage in done.salvaged.items():
        yield f"{name}: {_salvaged(salvage)}"
    for name in done.lost:
        yield f"{name}: lost."
    if done.may_have_spent_more:
        yield "If the lost attempts cost anything, that is lost too, and no longer counts toward budget_usd."


def _salvaged(salvage: "Salvage") -> str:
    if salvage.lost is None:
        return "none of its attempts can be read."
    saved = sum(map(len, salvage.row_groups))
    text = f"{saved:,} of {saved + salvage.lost:,} attempts saved"
    for column, count in sorted(salvage.lost_columns.items()):
        text += f", {count:,} without the column {column}"
    return f"{text}."


def _next_steps(done: "Repair", study: str, results: str) -> Iterator[str]:
    store = [] if results == "results" else [f"results={results}"]
    resume = shlex.join(["evalkit", *store, f"study={study}"])
    tables = set(done.lost.values())
    if tables & {"variants", "sent"}:
        yield f"To record the lost variant again, leave its texts and server unchanged, and run: {resume}"
    if any(salvage.lost != 0 for salvage in done.salvaged.values()):
        yield f"To run the lost trials again: {resume}"
    if "regrades" in tables:
        regrade = shlex.join(["evalkit", "regrade", *(f"--{each}" for each in store), f"--study={study}"])
        yield f"Some trials have gone back to an earlier grade. To grade them again: {regrade}"


def _has_losses(done: "Repair") -> bool:
    partial = any(salvage.lost != 0 or salvage.lost_columns for salvage in done.salvaged.values())
    return bool(partial or done.lost or done.lost_settings)


def merge_command(arguments: list[str]) -> int:
    parser = command_parser("merge")
    parser.add_argument("stores", nargs="+", metavar="STORE", help="a store, or one study's folder; it is only read")
    parser.add_argument("--results", default="results", metavar="DIR", help="the store to add to (default: results)")
    options = parser.parse_args(arguments)

    from evalkit.store.folders import store_root
    from evalkit.store.merging import merge
    from evalkit.support.terminal import say

    for study, attempts in merge(options.stores, store_root(options.results)).items():
        say(f"Study {study}: {attempts:,} new attempts." if attempts else f"Study {study}: nothing new.")
    return 0
