"""What ends a trial short of an answer, and what ends the whole study."""

from evalkit.blame import Stop
from evalkit.drivers.model.faults import FaultKind
from evalkit.drivers.model.keys import Key
from evalkit.drivers.model.messages import Ending
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError

ENDINGS: dict[Ending, Stop] = {
    "refused": Stop("failed", "the model refused"),
    "cut_off": Stop("limit", "the reply was cut off at the limit on output tokens"),
    "context_full": Stop("limit", "the model's context is full"),
}


def stop_for(kind: FaultKind, said: str, model: ModelSettings, key: Key, accepted_before: bool) -> Stop:
    """The trial's end after a failed request. Raises where the trials to come would fail alike."""
    match kind:
        case FaultKind.CONTEXT_FULL:
            return Stop("limit", f"the model's context is full: {said}")
        case FaultKind.REFUSED:
            return Stop("failed", f"the provider refused the content: {said}")
        case FaultKind.IMAGE:
            return Stop("error", f"the endpoint refused an image; try model.adapt.drop_images=true: {said}")
        case FaultKind.KEY if key.variable:
            problem, mend = f"refused the key in {key.variable}", f"Check the key, and its access to {model.name}."
        case FaultKind.KEY:
            problem, mend = "wants a key", "Add model.api_key_env=NAME, with the variable that holds it."
        case FaultKind.BILLING:
            problem, mend = "will not bill this account", "Add credit or raise the account's limit."
        case FaultKind.NOT_FOUND:
            ends = "has no /v1 at its end" if model.provider == "anthropic" else "usually ends in /v1"
            problem = f"does not know the model {model.name!r}, or this address"
            mend = "Check model.name" + (f", and model.base_url, which {ends}." if model.base_url else ".")
        case FaultKind.UNREACHABLE:
            problem, mend = "cannot be reached", "Check model.base_url, the network, and that the server runs."
        case FaultKind.REJECTED if not accepted_before:
            problem = "refused the request"
            mend = "Check model.name and model.settings; if it objects to a tool's definition, see model.adapt."
        case _:
            return Stop("error", f"the provider failed: {said}")
    raise EvalkitError(f"{model.endpoint} {problem} ({said}). {mend}") from None
