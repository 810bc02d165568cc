"""Noticing from its token counts that a server silently drops part of a prompt, as Ollama does to fit its context."""

import re

from evalkit.drivers.model.messages import Reply, Tokens

_WORD = re.compile(r"[^\W\d_]{1,16}|\d{1,4}")  # tokenisers spend a token or more on each
_SMALLEST_CONTEXT = 1024


class TokenFloor:
    """The fewest input tokens that a conversation can have: the server's last count, and the words added since."""

    def __init__(self) -> None:
        self.least = 0
        self._counts: set[int] = set()
        self._optional = 0  # tokens of earlier reasoning and images, which a chat template may leave out
        self._counted_by: object = None

    def add(self, text: str, image_tokens: int = 0) -> None:
        self.least += min(_WORD.subn("", text)[1], len(text) // 4) * 3 // 4
        self._optional += image_tokens

    def is_undercut(self, count: int, counted_by: object) -> bool:
        if self._counts and counted_by != self._counted_by:  # a router chose another server, with another template
            self.least, self._counts = 0, set()
        self._counted_by = counted_by
        if count >= self.least * 0.98 - 16:
            return False
        # A prompt that is cut in mid-message fills the context, or half of it, to within a few tokens.
        if count > 8 and (count + 8) % 512 <= 16:
            return True
        if not self._counts:
            return count > _SMALLEST_CONTEXT
        return self._counts != {count}  # a server that always reports one number does not count at all

    def take(self, tokens: Tokens | None, reply: Reply) -> None:
        if tokens:
            known = tokens.input - self._optional
            # A count below the floor that proved to be no cut shows that the floor was too high.
            self.least = min(max(self.least, known), tokens.input)
            self._counts.add(tokens.input)
        shown = len(reply.text) + sum(len(call.written) for call in reply.calls)
        if reply.reasoning or (tokens and tokens.output > shown):  # more tokens than characters: it reasoned unseen
            self._optional += tokens.output if tokens else len(reply.reasoning)
        for call in reply.calls:
            self.add(call.written if call.arguments else "")
