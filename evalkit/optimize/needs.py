"""Which tools the tasks need. A search leaves other tools' texts alone, since no trial could show them worse."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import Wording
from evalkit.tasks import Task


def needed_tools(trials: Iterable[TuningTrial]) -> set[str]:
    """The tools that at least half of some task's passing trials called. A stray call is not enough."""
    passing = [trial for trial in trials if trial.passed]
    passes = Counter(trial.task for trial in passing)
    calls = Counter((trial.task, tool) for trial in passing for tool in set(trial.tools or ()))
    return {tool for (task, tool), count in calls.items() if 2 * count >= passes[task]}


def maybe_needed_tools(wording: Wording, tasks: Sequence[Task], trials: Sequence[TuningTrial] = ()) -> set[str]:
    """The needed tools, and those that unsolved tasks may need: all tools, unless they are `first_call` tasks."""
    solved = {trial.task for trial in trials if trial.passed}
    unsolved = [task for task in tasks if task.id not in solved]
    if not all(task.ends_at_first_call for task in unsolved):
        return set(wording.tools)
    expected = (group.calls for task in unsolved for group in task.named_calls() if group.key == "first_call")
    return needed_tools(trials) | {call.tool for calls in expected for call in calls}


def open_texts(wording: Wording, tools: Collection[str]) -> list[str]:
    """The names of the texts that may change: the instructions, and those of these tools."""
    return [name for name in wording.texts if wording.places[name].tool in (None, *tools)]


def names_another_tool(wording: Wording, text: str, tools: Collection[str]) -> bool:
    """Whether a text names a tool outside `tools`, by the server's name for it or by the one that is shown."""
    names = (name for own, tool in wording.tools.items() if own not in tools for name in (own, tool["name"]))
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names)


def left_alone(wording: Wording, tools: Collection[str]) -> list[str]:
    """The tools outside `tools` whose texts the settings would otherwise let a search change."""
    own = dict.fromkeys(wording.places[name].tool for name in wording.texts)
    return [tool for tool in own if tool and tool not in tools]
