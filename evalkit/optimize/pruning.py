"""Taking back the edits that the best wording does not need. A step keeps all of its edits if one of them helps."""

from statistics import fmean

from evalkit.optimize.scoreboard import Scoreboard
from evalkit.optimize.wording import Texts
from evalkit.tasks import Task


class Pruning:
    """Undoes unneeded edits of `best`. Both it and `original` must have run all the scoreboard's tasks."""

    def __init__(self, board: Scoreboard, original: Texts, best: Texts) -> None:
        self._board, self._original, self._best = board, original, best
        self._edits = [name for name in best if best[name] != original[name]]
        self._improved = [task for task in board.tasks if self._rate(best, [task]) > self._rate(original, [task])]

    def trials(self, room: int) -> int:
        """The most trials that `pruned` runs. Zero unless `room` covers testing one edit and then all tasks."""
        one, whole = (len(tasks) * self._board.repeats for tasks in (self._improved, self._board.tasks))
        return min(len(self._edits) * one + whole, room) if self._edits[1:] and 0 < one <= room - whole else 0

    def pruned(self, room: int) -> Texts:
        """Undo each edit in turn, and leave it out if the tasks that improved pass as often without it.

        The result must then do as well as `best` on all tasks. At most `room` trials are run.
        """
        board, kept = self._board, self._best
        limit = board.trials_used + room - (len(self._improved) + len(board.tasks)) * board.repeats
        for name in self._edits if self.trials(room) else ():
            without = kept | {name: self._original[name]}
            if without == self._original or board.trials_used > limit:
                continue
            if self._rate(without, self._improved) >= self._rate(self._best, self._improved):
                kept = without
        return kept if self._rate(kept, board.tasks) >= self._rate(self._best, board.tasks) else self._best

    def _rate(self, texts: Texts, tasks: list[Task]) -> float:
        return fmean(trial.passed for trials in self._board.run(texts, tasks) for trial in trials)
