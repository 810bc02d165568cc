"""Whether a reply is still coming. Only what the model writes is progress; keep-alives are not."""

import anyio

from evalkit.drivers.model.wire.streams import Assembler

_UNSEEN_THINKING = 10  # times the timeout, while the provider says that the model is reasoning
_CLOSING_SECONDS = 5.0  # for the token counts that follow a whole reply
_STALL_SECONDS = 30.0


class Progress:
    """Of one request. Its `watchdog` cancels the request after too long a silence."""

    def __init__(self, timeout: float, assembler: Assembler | None) -> None:
        self.assembler = assembler  # None unless the reply is streamed
        self.written = 0
        self.stall: str | None = None
        self._timeout, self._last = timeout, anyio.current_time()
        self.watchdog = anyio.CancelScope(deadline=self._last + timeout)

    @property
    def silence(self) -> float:
        return anyio.current_time() - self._last

    def note(self, assembler: Assembler) -> None:
        """After each event of the stream."""
        if assembler.written > self.written:
            self.written, self._last = assembler.written, anyio.current_time()
        if assembler.is_whole:
            self.watchdog.deadline = min(self.watchdog.deadline, anyio.current_time() + _CLOSING_SECONDS)
        else:
            self.watchdog.deadline = self._last + self._timeout * (_UNSEEN_THINKING if assembler.thinks_unseen else 1)

    def end(self, trial_seconds: float) -> None:
        """Set `stall` if a deadline at this moment is due to the provider's silence, and not to the model's work."""
        thinks = self.assembler is not None and self.assembler.thinks_unseen
        if self.silence >= (self._timeout if thinks else min(_STALL_SECONDS, trial_seconds / 2)):
            self.stall = f"the provider made no progress for {self.silence:.3g} s"
