"""What a search reads of its tuning trials."""

from dataclasses import dataclass

from evalkit.study.study import Study
from evalkit.support.json_data import Json

_TRIALS = """
    SELECT variant, task, repeat, passed, reason, total_tokens, transcript, choices, tools
    FROM trials JOIN (SELECT trial_id, transcript FROM transcripts) USING (trial_id)
    LEFT JOIN (
        SELECT trial_id, list({expected_tool: expected_tool, called_tool: called_tool, wrong_arguments: wrong_arguments}
            ORDER BY number) AS choices
        FROM tool_choices WHERE NOT passed GROUP BY trial_id
    ) USING (trial_id)
    LEFT JOIN (
        SELECT trial_id, list(server_tool ORDER BY step) AS tools
        FROM calls WHERE server_tool NOT NULL AND outcome NOT LIKE 'rejected%' GROUP BY trial_id
    ) USING (trial_id)
    WHERE status != 'error' AND {condition} ORDER BY variant, task, repeat"""


@dataclass(frozen=True)
class TuningTrial:
    variant: str
    task: str
    repeat: int
    passed: bool
    reason: str | None = None
    total_tokens: int | None = None
    transcript: str | None = None
    choices: list[Json] | None = None  # its failed rows of `tool_choices`
    tools: list[str] | None = None  # the tools that it called, by the server's names


def stored_trials(study: Study, condition: str, *parameters: object) -> list[TuningTrial]:
    """The study's scored trials that meet an SQL condition."""
    return [TuningTrial(**row) for row in study.results().rows(_TRIALS.replace("{condition}", condition), parameters)]
