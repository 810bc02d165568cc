"""Which tasks are held out, and how often they have been used."""

from collections import Counter
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.json_data import digest
from evalkit.store.folders import study_names
from evalkit.store.progress import stored_rows
from evalkit.tasks import Selection, Task

# For each side. To show that nothing is lost takes more than to show a gain.
_TRIALS_FOR_A_GAIN, _TRIALS_FOR_NO_LOSS = 60, 150
_MOST_REPEATS = 20


def split(tasks: list[Task], holdout_share: float) -> tuple[list[Task], list[Task]]:
    """The tuning tasks and the held-out ones, as `select.split` has them, so that a cluster stays whole."""
    try:
        tuning = Selection(split="tune", holdout_share=holdout_share, slow=True).apply(tasks)
        return tuning, Selection(split="holdout", holdout_share=holdout_share, slow=True).apply(tasks)
    except EvalkitError:
        raise EvalkitError(
            "The tasks cannot be split into tuning and held-out ones: their clusters all fall on one side. "
            "Add tasks, or change select.holdout_share."
        ) from None


def usual_repeats(tasks: Sequence[Task], *, seeks_gain: bool) -> int:
    trials = _TRIALS_FOR_A_GAIN if seeks_gain else _TRIALS_FOR_NO_LOSS
    return min(ceil(trials / len(tasks)), _MOST_REPEATS)


def identity(task: Task) -> str:
    """The same after the task is renamed or its check is mended."""
    parts = {key: value for key, value in task.parts().items() if key not in ("check", "scripts", "cluster")}
    return digest(parts)[:16]


def most_uses(tasks: Sequence[Task], root: Path) -> int:
    """How many searches in the store have tested a finalist on the task that was used most."""
    uses: Counter[str] = Counter()
    for study in study_names(root):
        for row in stored_rows(root, study, "searches"):
            uses.update(set(row["held_out"] or ()))
    return max(uses[identity(task)] for task in tasks)
