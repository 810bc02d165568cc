"""A trial's transcript, tokens and cost, kept current after every step: the trial may be cancelled at any time."""

from typing import Any

from evalkit.drivers.base import Trial
from evalkit.drivers.model.keys import Key
from evalkit.drivers.model.messages import Reply, Tokens, ToolResult
from evalkit.drivers.model.prices import Price


class Recorder:
    def __init__(self, trial: Trial, price: Price | None, key: Key) -> None:
        self._trial, self._usage, self._price, self._key = trial, trial.usage, price, key
        self._usage.turns = self._usage.decoy_calls = self._usage.searches = 0
        self._usage.cost_usd = None if price is None else 0.0

    def pay(self, tokens: Tokens | None) -> None:
        if self._price is None or tokens is None:
            self._usage.cost_usd = None
            return
        usd = self._price(tokens)
        self._usage.cost_usd = _add(self._usage.cost_usd, usd)

    def turn(self, tokens: Tokens | None) -> None:
        """Count a turn. One whose tokens are not reported makes the totals unknown, not smaller."""
        usage = self._usage
        if not usage.turns:
            usage.input_tokens = usage.cached_tokens = usage.output_tokens = 0
        usage.turns = (usage.turns or 0) + 1
        usage.input_tokens = _add(usage.input_tokens, tokens and tokens.input)
        usage.cached_tokens = _add(usage.cached_tokens, tokens and tokens.cached)
        usage.output_tokens = _add(usage.output_tokens, tokens and tokens.output)

    def say(self, role: str, text: str, **details: Any) -> None:
        given = {name: value for name, value in details.items() if value}
        self._trial.transcript.append({"role": role, "text": self._key.scrub(text), **given})

    def reply(self, reply: Reply) -> None:
        calls = [{"tool": call.name, "arguments": call.written} for call in reply.calls]
        self.say("assistant", reply.text, reasoning=reply.reasoning, calls=calls)

    def result(self, result: ToolResult) -> None:
        self.say("tool", result.text, tool=result.call.name or "(unnamed)", step=result.step)


def _add(total: Any, more: Any) -> Any:
    return None if total is None or more is None else total + more
