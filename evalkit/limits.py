"""How long a trial and its parts may take."""

from pydantic import PositiveFloat, PositiveInt

from evalkit.support.strict import Strict


class Limits(Strict):
    turns: PositiveInt = 30
    seconds: PositiveFloat = 600
    call_seconds: PositiveFloat = 330  # Console's own advice is a poll of 300 s
    startup_seconds: PositiveFloat = 60
