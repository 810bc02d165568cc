"""Which event a reply's ending or a failed request is. `blame.py` says what that event does to the trial."""

import re

from evalkit.blame import Event
from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.messages import Ending
from evalkit.drivers.model.provider import Provider

ENDINGS: dict[Ending, tuple[Event, str]] = {
    "refused": (Event.REFUSAL, "the model refused"),
    "cut_off": (Event.LIMIT, "the reply was cut off at the limit on output tokens"),
    "context_full": (Event.LIMIT, "the model's context is full"),
    "malformed_call": (Event.PROVIDER_FAULT, "the provider found a tool call where no tool was offered"),
}


def classify(fault: Fault, provider: Provider, accepted_before: bool) -> tuple[Event, str]:
    """`accepted_before` says that the provider has answered a request with these very tools."""
    model, group, said = provider.model, provider.group, provider.endpoint.key.redact_error(fault.message)[:1000]
    variable = provider.endpoint.key.variable
    match fault.kind:
        case FaultKind.OUTPUT_LIMIT if not _is_modest(provider.output_limit, said):
            problem = "has no room for so long a reply"
            mend = f"Lower the limit on output tokens in {group}.settings, or give the server a larger context."
        case FaultKind.CONTEXT_FULL | FaultKind.OUTPUT_LIMIT:
            return Event.LIMIT, f"the model's context is full: {said}"
        case FaultKind.REFUSED:
            return Event.REFUSAL, f"the provider refused the content: {said}"
        case FaultKind.IMAGE:
            return Event.PROVIDER_FAULT, f"the endpoint refused an image; try {group}.adapt.drop_images=true: {said}"
        case FaultKind.TIMED_OUT:
            return Event.PROVIDER_FAULT, f"{said}, and the reply is not streamed; try a longer {group}.timeout"
        case FaultKind.PROMPT_CUT:
            problem = "silently drops part of the prompt, which favours shorter texts"
            mend = "Give the server a larger context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768."
        case FaultKind.KEY if variable:
            problem, mend = f"refused the key in {variable}", f"Check the key, and its access to {model.name}."
        case FaultKind.KEY if model.platform:
            problem, mend = "got no valid credentials", f"Log in, or name a token's variable in {group}.api_key_env."
        case FaultKind.KEY:
            problem, mend = "wants a key", f"Add {group}.api_key_env=NAME, with the variable that holds it."
        case FaultKind.BILLING:
            problem, mend = "will not bill this account", "Add credit or raise the account's limit."
        case FaultKind.NOT_FOUND:
            problem, mend = f"does not know the model {model.name!r}, or this address", f"Check {group}.name."
            if model.base_url and not model.platform:
                ends = "has no /v1 at its end" if model.provider == "anthropic" else "usually ends in /v1"
                mend = f"Check {group}.name, and {group}.base_url, which {ends}."
        case FaultKind.UNREACHABLE:
            problem, mend = "cannot be reached", f"Check {group}.base_url, the network, and that the server runs."
        case FaultKind.MALFORMED_REQUEST:
            problem = "cannot read the request"
            mend = f"Check {group}.settings. If the server speaks Chat Completions, try {group}=compatible."
        case FaultKind.REJECTED if not accepted_before:
            problem = "refused the request"
            mend = f"Check {group}.name and {group}.settings; if it objects to a tool's definition, see {group}.adapt."
        case _:
            return Event.PROVIDER_FAULT, f"the provider failed: {said}"
    return Event.BAD_SETTINGS, f"{model.endpoint or model.platform} {problem} ({said}). {mend}"


def _is_modest(output_limit: int | None, said: str) -> bool:
    """Whether the limit leaves most of the context free, so that the conversation is what filled it."""
    context = re.search(r"context length is (\d+)", said)
    return bool(output_limit and context and output_limit <= int(context[1]) / 4)
