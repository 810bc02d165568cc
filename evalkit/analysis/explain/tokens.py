"""Where each variant's tokens and dollars go, and the settings that would save most of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evalkit.analysis.explain.activity import AgentActivity
from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import BYTES_PER_TOKEN

_USUAL_PRICES = (1.0, 0.1, 5.0)  # of fresh input, cached input and output, against each other
_DOMINANT = 0.15  # of a variant's tokens
_CUTS = (32_000, 16_000, 8_000, 4_000, 2_000, 1_000)  # characters


@dataclass(frozen=True)
class TokenSource:
    """The tokens from one source in a variant's mean trial. Text that later requests carry counts each time."""

    arm: int
    kind: str  # `start` (the definitions and prompt), `results`, `output`, `messages` (later ones) or `unknown`
    tool: str | None
    tokens: float
    usd: float | None


@dataclass(frozen=True)
class TokenTotal:
    arm: int
    trials: int
    estimated: int  # trials without a count for each request, whose split comes from the lengths of their texts
    tokens: float
    usd: float | None
    turns: float
    subagent_tokens: float  # not in `tokens`


@dataclass(frozen=True)
class CutResults:
    """Advice to cut the results of a tool that takes many of the tokens."""

    arm: int
    tool: str
    max_chars: int
    results: int
    cut: int  # how many of them are longer
    tokens: float  # saved in a trial


@dataclass(frozen=True)
class DropTools:
    """Advice to hide tools that no trial called, where their definitions take many of the tokens."""

    arm: int
    used: list[str]
    unused: int
    tokens: float  # saved in a trial
    is_bound: bool = False  # only the tools' names are stored, so `tokens` is all of the definitions and prompt


@dataclass(frozen=True)
class TokenUse:
    sources: list[TokenSource]  # the largest first
    totals: list[TokenTotal]
    savings: list[CutResults | DropTools]


def token_use(activity: AgentActivity) -> TokenUse:
    measured = "SELECT hash(trial_id) AS key, kind, tool, input_tokens, cached_tokens, output_tokens"
    activity.join("measured", f"{measured} FROM {activity.own('token_sources')}")
    fresh, cached, output = _prices(activity)
    script = Path(__file__).with_name("tokens.sql").read_text()
    activity.execute(script.format(fresh=fresh, cached=cached, output=output, bytes_per_token=BYTES_PER_TOKEN))
    sources = [TokenSource(**row) for row in activity.rows("FROM mean_sources ORDER BY tokens DESC, kind, tool, arm")]
    totals = [TokenTotal(**row) for row in activity.rows("FROM totals ORDER BY arm")]
    savings: list[CutResults | DropTools] = []
    for total in totals:
        own = [source for source in sources if source.arm == total.arm]
        savings += [*_cut_results(activity, total, own), *_drop_tools(activity, total, own)]
    return TokenUse(sources, totals, savings)


def _prices(activity: AgentActivity) -> Sequence[float]:
    """The relative prices of fresh, cached and output tokens. The store has none, so they are fitted to the costs."""
    parts = ("input_tokens - coalesce(cached_tokens, 0)", "coalesce(cached_tokens, 0)", "output_tokens")
    counts = np.column_stack([activity.column(part) for part in parts])
    usd = activity.column("if(subagent_tokens > 0, NULL, cost_usd)")
    known = np.isfinite(usd + counts.sum(axis=1))
    if known.sum() < 10:
        return _USUAL_PRICES
    fresh, cached, output = np.linalg.lstsq(counts[known], usd[known])[0]
    is_plausible = 0 < fresh < output < 20 * fresh and -1e-9 < cached / fresh <= 1
    return (1.0, max(0.0, float(cached / fresh)), float(output / fresh)) if is_plausible else _USUAL_PRICES


def _cut_results(activity: AgentActivity, total: TokenTotal, sources: Sequence[TokenSource]) -> Iterator[CutResults]:
    """The mildest cut that saves half of what the tool's results cost."""
    for source in sources:
        if source.kind != "results" or source.tokens < _DOMINANT * total.tokens:
            continue
        rows = activity.rows(
            f"""SELECT cut, count(*) AS results, count_if(chars > cut) AS longer,
                    sum(greatest(chars - cut, 0) * carried) / sum(chars * carried) AS saved
                FROM carried, unnest({list(_CUTS)}) AS cuts (cut) WHERE arm = ? AND tool = ? AND is_servers
                GROUP BY cut HAVING saved BETWEEN 0.5 AND 1 ORDER BY cut DESC LIMIT 1""",
            [total.arm, source.tool],
        )
        for row in rows:
            saved = row["saved"] * source.tokens
            yield CutResults(total.arm, str(source.tool), row["cut"], row["results"], int(row["longer"]), saved)


def _drop_tools(activity: AgentActivity, total: TokenTotal, sources: Sequence[TokenSource]) -> Iterator[DropTools]:
    start = sum(source.tokens for source in sources if source.kind == "start")
    tools = activity.definitions[total.arm]["presentation"].get("tools", [])
    calls = activity.tools_called
    called = {name for call in calls for name in (call["tool"], call["shown_tool"])}
    own = {call["shown_tool"] for call in calls if call["arm"] == total.arm}
    # Definitions that are loaded by a search are not in every request.
    is_deferred = "ToolSearch" in own or (activity.column("searches")[activity.arm == total.arm] > 0).any()
    names = {tool["name"] for tool in tools}
    if is_deferred or own.isdisjoint(names) or names <= called:
        return

    needed = activity.tools_expected | activity.tools_in_histories  # these must stay, called or not
    unused = [tool for tool in tools if tool["name"] not in called | needed]
    used = sorted({call["tool"] for call in calls if call["is_servers"]} | needed)
    if any(tool["inputSchema"] for tool in tools):
        size = _sent_size(unused)
        saved = min(size / BYTES_PER_TOKEN * total.turns, start * size / _sent_size(tools))
        if saved >= _DOMINANT * total.tokens:
            yield DropTools(total.arm, used, len(unused), saved)
    elif 2 * start > total.tokens and 2 * len(unused) > len(tools):
        yield DropTools(total.arm, used, len(unused), start, is_bound=True)


def _sent_size(tools: Sequence[Json]) -> int:
    """The size of these tools in a request, which leaves out output schemas and annotations."""
    return sum(len(to_json({key: tool.get(key) for key in ("name", "description", "inputSchema")})) for tool in tools)
