"""`evalkit ablate KEY=VALUE …`: which sentences earn their tokens, and whether the rest can go."""

from itertools import groupby
from typing import TYPE_CHECKING

from evalkit.cli.searching import carry_out, parse, print_plan
from evalkit.terminal import say

if TYPE_CHECKING:
    from evalkit.analysis.searches import Sentence
    from evalkit.optimize.wording import Texts

_EPILOG = "ablate.trials limits the tuning; ablate.texts names the texts to weigh."
_STYLES = {"helps": "bold green", "may help": "green", "hurts": "red", "no effect seen": "dim"}


def main(arguments: list[str]) -> int:
    sweep, dry_run = parse("ablate", arguments, _EPILOG)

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
            figures = f"{effect:+4} ({low:+3} to {high:+3}) {each.tokens:4} tokens".replace("-", "−")
            text = " ".join(each.text.split())
            say(f"  {each.mark:14}{figures}  {text if each.kept else f'[-{text}-]'}", style=_STYLES[each.mark])
    saved, total = sum(each.tokens for each in weighed if not each.kept), sum(each.tokens for each in weighed)
    if saved:
        say(f"\nLeaving out what is marked [-so-] saves an estimated {saved:,} of their {total:,} tokens.")
