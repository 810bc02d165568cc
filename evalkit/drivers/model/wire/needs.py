"""What some models need in a Chat Completions request. presets.py says which; others say so in a refusal."""

from evalkit.drivers.model.presets import Need
from evalkit.support.json_data import Json

# The words with which a server asks for each.
ASKED_BY = {
    Need.REASONING_FIELD: r"missing\W+reasoning_content|reasoning_content\W.{0,40}(passed back|is missing)",
    Need.SIGNATURE: r"missing a.{0,3}thought.?signature",
    Need.COMPLETION_LIMIT: r"max_tokens.{0,80}(not supported|unsupported|deprecated).{0,80}max_completion_tokens",
}
_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's value for a call that Gemini did not write


def with_needs(message: Json, needs: set[Need]) -> Json:
    """Add the reasoning fields that some models require to a message that a task wrote for them."""
    if message["role"] != "assistant":
        return message
    if Need.REASONING_FIELD in needs:
        message = {"reasoning_content": ""} | message
    if not (calls := message.get("tool_calls")):
        return message
    if Need.SIGNATURE in needs:  # of several calls, Gemini signs only the first
        signed = {"extra_content": {"google": {"thought_signature": _NO_SIGNATURE}}} | calls[0]
        message = message | {"tool_calls": [signed, *calls[1:]]}
    if Need.ROUTED_SIGNATURE in needs:
        detail = {"type": "reasoning.encrypted", "data": _NO_SIGNATURE, "format": "google-gemini-v1", "index": 0}
        message = {"reasoning_details": [detail | {"id": calls[0]["id"]}]} | message
    return message
