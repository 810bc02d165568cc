"""How a model is told to mark its answer."""

INSTRUCTION = (
    "Complete the user's task on your own; nobody can reply to questions. "
    'End your final message with "ANSWER:" followed by the answer alone.'
)
