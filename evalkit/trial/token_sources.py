"""Where a trial's tokens went, from the provider's count for each request.

Every request carries the first one, and all that was added since. So the growth between two requests is the size of
what the model wrote and its tools returned in between, and it is paid for again on each later request.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from evalkit.calls import Call
from evalkit.support.json_data import Json
from evalkit.variants.presentation import BYTES_PER_TOKEN

TokenKind = Literal["start", "results", "output", "messages", "unknown"]
TokenSource = tuple[TokenKind, str | None]  # with the tool, for `results`
START: TokenSource = ("start", None)
OUTPUT: TokenSource = ("output", None)


class Request(NamedTuple):
    """The counts of one request. None is unknown."""

    input: int | None
    cached: int | None
    output: int | None


def split_tokens(
    transcript: Sequence[Json], requests: Sequence[Request], total: Request, calls: Sequence[Call]
) -> list[Json] | None:
    """The column `token_sources`, or None if the counts do not allow it. It adds up to `total`.

    The transcript's last assistant messages answer `requests`.
    """
    replies = [at for at, message in enumerate(transcript) if message["role"] == "assistant"][-len(requests) :]
    if not any(request.input for request in requests) or len(replies) < len(requests) or not total.input:
        return None
    tools = {step: call.server_tool or call.tool for step, call in enumerate(calls, 1)}
    written = [_size(transcript[at]) for at in replies]
    tokens_per_size = (total.output or 0) / sum(written)
    context: dict[TokenSource, float] = {}  # what the current request holds
    paid: dict[TokenSource, float] = defaultdict(float)
    cached: dict[TokenSource, float] = defaultdict(float)
    for number, (request, size) in enumerate(zip(requests, _inputs(requests, total.input), strict=True)):
        added = {START: size}
        if number:
            before = requests[number - 1].output or written[number - 1] * tokens_per_size or written[number - 1]
            between = transcript[replies[number - 1] + 1 : replies[number]]
            added = _shares(max(0, size - sum(context.values())), before, between, tools)
            context = _shrunk(context, size)
        # A cache holds the start of a request.
        left = min(size, request.cached if request.cached is not None else sum(context.values()) * bool(total.cached))
        for part in ({START: context.get(START, 0)}, {k: v for k, v in context.items() if k != START}, added):
            whole = sum(part.values())
            for source, tokens in part.items():
                paid[source] += tokens
                cached[source] += tokens * min(1, left / whole) if whole else 0
            left = max(0, left - whole)
        context = {source: context.get(source, 0) + added.get(source, 0) for source in context | added}

    scale = min(1, total.input / sum(paid.values()))
    if (rest := total.input - sum(paid.values())) >= 1:  # such as the requests that compacted the context
        paid["unknown", None] = rest / scale
    paid[OUTPUT] += 0
    return [
        {
            "kind": kind,
            "tool": tool,
            "input_tokens": tokens * scale,
            "cached_tokens": cached[kind, tool] * scale,
            "output_tokens": (total.output or 0) if (kind, tool) == OUTPUT else 0,
        }
        for (kind, tool), tokens in paid.items()
    ]


def _inputs(requests: Sequence[Request], total: int) -> list[float]:
    """Each request's input tokens. A missing count is estimated from the total and from its neighbours."""
    known = [request.input for request in requests if request.input]
    share = (total - sum(known)) / max(1, len(requests) - len(known))
    sizes: list[float] = []
    for number, request in enumerate(requests):
        after = next((later.input for later in requests[number:] if later.input), None)
        sizes.append(request.input or min(max(share, sizes[-1] if sizes else 1), after or total))
    return sizes


def _shares(
    growth: float, output: float, messages: Sequence[Json], tools: Mapping[int, str]
) -> dict[TokenSource, float]:
    """Split a request's growth among the model's last output and the messages that followed it."""
    sizes: dict[TokenSource, float] = defaultdict(float)
    for message in messages:
        tool = tools.get(message.get("step") or 0, message.get("tool"))
        sizes[("results", tool) if message["role"] == "tool" else ("messages", None)] += _size(message)
    size = sum(sizes.values())
    # The messages get the growth that the output does not explain. Some providers drop earlier reasoning, so the
    # messages get at least their proportional share.
    theirs = max(growth - output, growth * size / (size + output)) if size else 0
    return {OUTPUT: growth - theirs} | {source: theirs * own / size for source, own in sizes.items()}


def _shrunk(context: dict[TokenSource, float], size: float) -> dict[TokenSource, float]:
    """Scale the context down to `size`, as after a client has compacted it. The start is kept."""
    if (whole := sum(context.values())) <= size:
        return context
    start = min(context[START], size)
    kept = (size - start) / (whole - context[START]) if size > start else 0
    return {source: start if source == START else tokens * kept for source, tokens in context.items()}


def _size(message: Json) -> float:
    """A rough count of the message's tokens, never zero."""
    texts = [message["text"], message.get("reasoning", ""), *(call["arguments"] for call in message.get("calls", ()))]
    return 1 + sum(map(len, texts)) / BYTES_PER_TOKEN
