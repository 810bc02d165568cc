"""All that the stored calls say about one study, for each agent. Each part is computed when it is first read."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from evalkit.analysis.explain import failures
from evalkit.analysis.explain.activity import Activity, Places
from evalkit.analysis.explain.behaviours import Behaviour, find_behaviours
from evalkit.analysis.explain.causes import Cause, find_causes
from evalkit.analysis.explain.tokens import TokenUse, token_use
from evalkit.errors import EvalkitError, suggest
from evalkit.store.results import Results

_AGENT = ("driver", "model", "client")


class Explanation:
    """Of the variants that ran under one driver, model and client. The baseline comes first."""

    def __init__(
        self, results: Results, agent: Mapping[str, str | None], variants: Sequence[str], *, compared: int
    ) -> None:
        """`compared` is how many variants the study compares with the baseline, which may be more than are here."""
        self.agent, self.variants, self._compared, self._results = dict(agent), list(variants), compared, results

    @cached_property
    def activity(self) -> Activity:
        return Activity(self._results, self.agent, self.variants)

    @cached_property
    def behaviours(self) -> list[Behaviour]:
        return find_behaviours(self.activity)

    @cached_property
    def causes(self) -> list[Cause]:
        """With the leads. For each variant, those of the passes come first."""
        arms = range(1, len(self.variants))
        return [
            each for arm in arms for each in find_causes(self.activity, self.behaviours, arm, variants=self._compared)
        ]

    @cached_property
    def wrong_steps(self) -> list[failures.WrongStep]:
        return failures.wrong_steps(self.activity)

    @cached_property
    def tool_uses(self) -> list[failures.ToolUse]:
        return failures.tool_uses(self.activity)

    @cached_property
    def errors(self) -> list[failures.ErrorGroup]:
        return failures.error_groups(self.activity)

    @cached_property
    def tokens(self) -> TokenUse:
        return token_use(self.activity)

    @cached_property
    def trials_by_name(self) -> dict[str, Places]:
        """The trials that show each behaviour, or that first went wrong in each way."""
        found = {each.name: each.trials for each in self.behaviours}
        for step in self.wrong_steps:
            found[step.name] = np.append(found.get(step.name, []), step.trials).astype(np.int64)
        return found

    def counts(self, trials: Places) -> list[int]:
        """How many of these trials each variant has."""
        return [int(count) for count in np.bincount(self.activity.arm[trials], minlength=len(self.variants))]


def explain(results: Results, *, variant: str | None = None, baseline: str | None = None) -> list[Explanation]:
    """One for each agent. `variant` leaves out all others but the baseline."""
    if len(results.studies) != 1:
        raise EvalkitError(
            f"Load one study, with study=NAME, since studies are never pooled. {suggest('', results.studies)}"
        )
    runs = results.rows("SELECT baseline, arms FROM runs ORDER BY started_at")
    planned = [arm["variant"] for run in runs for arm in run["arms"] or ()]
    arms = results.rows(f"SELECT DISTINCT {', '.join(_AGENT)}, variant FROM trials ORDER BY ALL")
    labels = [label for label in dict.fromkeys([*planned, *(arm["variant"] for arm in arms)]) if label]
    for name in (variant, baseline):
        if name is not None and name not in labels:
            raise EvalkitError(f"No variant {name!r} in study {results.studies[0]}. {suggest(name, labels)}")
    baseline = baseline or (runs[-1]["baseline"] if runs else None)

    agents: dict[tuple[str | None, ...], list[str]] = {}
    for arm in sorted(arms, key=lambda arm: (arm["variant"] != baseline, labels.index(arm["variant"]))):
        agents.setdefault(tuple(arm[name] for name in _AGENT), []).append(arm["variant"])
    compared = sum(len(own) - 1 for own in agents.values())
    return [
        Explanation(
            results,
            dict(zip(_AGENT, agent, strict=True)),
            list(dict.fromkeys([own[0], variant])) if variant else own,
            compared=compared,
        )
        for agent, own in agents.items()
        if variant is None or variant in own
    ]
