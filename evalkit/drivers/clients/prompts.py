"""A real client cannot be given a history, so its first prompt describes the history instead."""

from evalkit.drivers.base import Trial
from evalkit.support.json_data import to_json


def first_prompt(trial: Trial) -> str:
    task = trial.task
    if not task.opening[1:]:
        return task.prompt
    turns = list(trial.opening())
    told = []
    for turn, call in turns if task.begun else turns[:-1]:
        if call:
            told.append(f"You called {call.tool} with {to_json(call.arguments)}")
            told.append(f"It {'failed' if call.is_error else 'returned'}:\n{call.for_model}")
        else:
            told.append(f"The user said:\n{turn.user}" if turn.user else f"You said:\n{turn.assistant}")
    start = "This conversation has already begun. The calls in it were made, and their effects remain."
    end = "Go on from there." if task.begun else task.prompt
    return "\n\n".join([start, "<conversation>", *told, "</conversation>", end])
