"""What the commands say about money that is not simply spent: assumed costs, and open batches."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.store.spending import Spending, batch_folder, current_balances
from evalkit.support.terminal import say
from evalkit.support.words import count


def spending_of(root: Path, studies: Iterable[str]) -> Spending:
    return Spending.of(balance for study in studies for balance in current_balances(root, study))


def say_assumed(spending: Spending) -> None:
    if spending.assumed_usd:
        likely = f"under ${spending.likely_usd:,.4f}" if spending.likely_usd else "nothing"
        say(
            f"Assumed: at most ${spending.assumed_usd:,.4f} more, and probably {likely}, "
            "for requests that failed, were cut off or reported no tokens.",
            wrap=True,
        )


def about_open_batches(root: Path, study: str) -> str:
    """A sentence on the study's open batches, with a trailing space; or "" if it has none."""
    if not batch_folder(root, study).exists():
        return ""
    from evalkit.money.batch import open_batches

    if not (requests := sum(batch.record.size for batch in open_batches(root, study))):
        return ""
    return f"{count(requests, 'request')} in batches at the provider will be billed, unless you run evalkit cancel. "
