"""Finds which sentences are worth their tokens. Each variant leaves out a random half of them.

The tuning tasks are dealt into blocks, and each block is run by variants of its own. A least-squares fit to the
variants' pass rates gives each sentence's effect. docs/optimizing.md gives the reasons for the method.
"""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from math import ceil
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from evalkit.analysis.searches import Mark, Sentence
from evalkit.analysis.stats.cells import Flags, Reals
from evalkit.analysis.stats.inference import ALPHA
from evalkit.errors import EvalkitError
from evalkit.optimize.needs import names_another_tool, needed_tools, open_texts
from evalkit.optimize.search import Search
from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import Texts
from evalkit.store.progress import stored_rows
from evalkit.tasks import Task
from evalkit.variants.presentation import BYTES_PER_TOKEN

_LEAST_FREEDOM = 10  # variants beyond the number of unknowns

# A fenced block, or else all up to the end of a line or a sentence; then the white space after it.
_SENTENCE = re.compile(
    r"\s*(?:```.*?```|.+?(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b\d)[.!?][\"')]*(?=\s)|[。！？]|(?=\n)|\Z))\s*",
    re.DOTALL,
)


@dataclass(frozen=True)
class TaskBlock:
    tasks: list[Task]
    present: Flags  # a row for each variant, and a column for each sentence


def sentences_in(text: str) -> list[str]:
    """Split a text into sentences that join back into it. A line that starts in lower case continues the last."""
    sentences: list[str] = []
    for piece in _SENTENCE.findall(text):
        if sentences and piece[0].islower() and re.search(r"[\w,] *\n *\Z", sentences[-1]):
            sentences[-1] += piece
        else:
            sentences.append(piece)
    return sentences


class Ablation:
    """The plan of an ablation, which `weigh` runs. The seed fixes its variants, so it can be resumed."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.sentences = [  # a parameter's text stays whole
            (name, sentence)
            for name in open_texts(search.wording, search.maybe_needed(search.tuning_tasks))
            if (text := search.wording.texts[name]).strip()
            for sentence in ([text] if search.wording.places[name].parameter else sentences_in(text))
        ]
        if not self.sentences:
            raise EvalkitError("There is nothing to leave out: these texts are all empty.")
        self.blocks = _design(len(self.sentences), search.tuning_tasks, search.settings.trials, search.spec.seed)

    def weigh(self) -> list[Sentence]:
        """Run the variants, then store and return each sentence's effect."""
        rates: list[float] = []
        trials: list[TuningTrial] = []
        for block in self.blocks:
            variants = {f"subset-{len(rates) + n}": self._changes(row) for n, row in enumerate(block.present, 1)}
            passes = defaultdict(list)
            for trial in self._search.tune(variants, block.tasks, 1):
                passes[trial.variant].append(trial.passed)
                trials.append(trial)
            rates += [fmean(passes[label]) for label in variants]

        effects, errors, freedom = _fit(self.blocks, np.array(rates))
        reaches = errors * stdtrit(freedom, 1 - ALPHA / 2 / len(self.sentences))
        hints = errors * stdtrit(freedom, 1 - ALPHA)
        weighed, wording, needed = [], self._search.wording, needed_tools(trials)
        tested = open_texts(wording, needed)
        for (name, text), effect, reach, hint in zip(self.sentences, effects.tolist(), reaches, hints, strict=True):
            mark, tokens = _mark(effect, reach, hint), ceil(len(text.encode()) / BYTES_PER_TOKEN)
            low, high = max(effect - float(reach), -1), min(effect + float(reach), 1)
            # No trial could miss a sentence about a tool that no task needs, whichever text it is in.
            is_tested = name in tested and not names_another_tool(wording, text, needed)
            if mark == "no effect seen" and not is_tested:
                mark = "untested"
            is_kept = mark in ("helps", "may help", "untested") or name not in tested
            weighed.append(Sentence(name, text, tokens, effect, low, high, mark, is_kept))
        store = self._search.store
        if not stored_rows(store.root, store.study, "sentences"):
            store.add("sentences", [asdict(sentence) for sentence in weighed])
        return weighed

    def shortened(self, weighed: list[Sentence]) -> Texts:
        return self._changes(np.array([sentence.kept for sentence in weighed]))

    def _changes(self, present: Flags) -> Texts:
        texts: defaultdict[str, str] = defaultdict(str)
        for (name, sentence), is_present in zip(self.sentences, present, strict=True):
            if is_present:
                texts[name] += sentence
            elif "\n" in (gap := sentence[len(sentence.rstrip()) :]) and not texts[name].rstrip(" ").endswith("\n"):
                texts[name] = texts[name].rstrip() + gap  # the end of its line or paragraph stays
        cut = [name for (name, _), is_present in zip(self.sentences, present, strict=True) if not is_present]
        return {name: texts[name].strip() for name in cut}


def _design(sentences: int, tasks: list[Task], trials: int, seed: int) -> list[TaskBlock]:
    """Plan the blocks. Each sentence is in half of a block's variants, which are few, since each starts a server."""
    random = np.random.default_rng(abs(seed))
    tasks = sorted(tasks, key=lambda task: task.id)
    tasks = [tasks[index] for index in random.permutation(len(tasks))[: trials // 4]]
    variants = trials // len(tasks) // 2 * 2  # in each block, and so also the trials of each task
    blocks = min(len(tasks), ceil(max(4 * sentences, 40) / (variants - 1)))
    if blocks * (variants - 1) - sentences < _LEAST_FREEDOM:
        raise EvalkitError(
            f"ablate.trials={trials} is too few for {sentences} sentences and parameter texts. "
            f"Give at least {4 * sentences + 4 * _LEAST_FREEDOM}, or name fewer texts in ablate.texts."
        )
    halves = np.tile(np.arange(variants)[:, None] < variants / 2, sentences)
    while True:  # by chance, two sentences could always be left out together
        design = [TaskBlock(tasks[block::blocks], random.permuted(halves, axis=0)) for block in range(blocks)]
        if np.linalg.matrix_rank(np.vstack([block.present for block in design]) - 0.5) == sentences:
            return design


def _fit(blocks: list[TaskBlock], rates: Reals) -> tuple[Reals, Reals, int]:
    """Each sentence's effect and its standard error, and their degrees of freedom. Each trial weighs the same."""
    sizes = np.concatenate([np.full(len(block.present), len(block.tasks)) for block in blocks])
    by_block = rates.reshape(len(blocks), -1)
    outcomes = (by_block - by_block.mean(axis=1, keepdims=True)).ravel() * np.sqrt(sizes)
    design = (np.vstack([block.present for block in blocks]) - 0.5) * np.sqrt(sizes)[:, None]
    inverse = np.linalg.inv(design.T @ design)
    effects = inverse @ design.T @ outcomes
    freedom = len(rates) - len(blocks) - len(effects)
    variance = np.sum((outcomes - design @ effects) ** 2) / freedom
    step = 1 / sizes.sum()  # half of one trial's influence, so the error is not zero when all trials agree
    return effects, np.sqrt(variance * np.diag(inverse)) + step, freedom


def _mark(effect: float, reach: float, hint: float) -> Mark:
    if abs(effect) > reach:
        return "helps" if effect > 0 else "hurts"
    return "may help" if effect > hint else "no effect seen"
