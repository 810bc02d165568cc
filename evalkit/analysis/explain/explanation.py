"""All that the stored calls say about one agent's trials. Each part is computed when it is first read."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from evalkit.analysis.explain import failures
from evalkit.analysis.explain.activity import AgentActivity, Places
from evalkit.analysis.explain.behaviours import ORDERS, Behaviour, Kind, find_behaviours, named_behaviour
from evalkit.analysis.explain.causes import Cause, find_causes
from evalkit.analysis.explain.tokens import TokenUse, token_use
from evalkit.calls import UNKNOWN_TOOL
from evalkit.store.results import Results

_MOST_TELLING = 12
_LEAST_SPREAD = 0.05  # between the shares of two variants' trials that show a behaviour


class Explanation:
    """Explains the variants that ran under one driver, model and client. The baseline comes first."""

    def __init__(
        self, results: Results, agent: Mapping[str, str | None], variants: Sequence[str], *, compared: int
    ) -> None:
        """`compared` is how many variants the study compares with the baseline, which may be more than are here."""
        self.agent, self.variants, self._compared, self._results = dict(agent), list(variants), compared, results
        self._causes: dict[str, list[Cause]] = {}
        self._named: dict[str, Behaviour | None] = {}

    @cached_property
    def activity(self) -> AgentActivity:
        return AgentActivity(self._results, self.agent, self.variants)

    @cached_property
    def behaviours(self) -> list[Behaviour]:
        return find_behaviours(self.activity)

    def shown(self, names: Sequence[str]) -> dict[str, Behaviour]:
        """Those of the named behaviours that some trial shows."""
        for name in set(names) - self._named.keys():
            self._named[name] = named_behaviour(self.activity, name)
        return {name: found for name in names if (found := self._named[name])}

    @property
    def causes(self) -> list[Cause]:
        return [cause for variant in self.variants[1:] for cause in self.causes_of(variant)]

    def causes_of(self, variant: str) -> list[Cause]:
        """A variant's causes and leads. Those of its pass rate come before those of its cost."""
        if variant not in self._causes:
            arm = self.variants.index(variant)
            self._causes[variant] = find_causes(self.activity, self.behaviours, arm, variants=self._compared)
        return self._causes[variant]

    def only(self, variant: str) -> "Explanation":
        """The explanation of only this variant and the baseline."""
        variants = list(dict.fromkeys([self.variants[0], variant]))
        return Explanation(self._results, self.agent, variants, compared=self._compared)

    @cached_property
    def telling(self) -> list[Behaviour]:
        """The behaviours that the server declares, and then those in which the variants differ most."""
        sizes = np.array(self.activity.sizes)
        declared = [each for each in self.behaviours if each.kind is Kind.DECLARED]
        spreads = {
            each: np.ptp(np.array(self.counts(each.trials))[sizes > 0] / sizes[sizes > 0])
            for each in self.behaviours
            if each.kind not in (Kind.DECLARED, *ORDERS) and each.tool != UNKNOWN_TOOL
        }
        named = [cause.behaviour for cause in self.causes if not cause.is_lead]
        shown = list(dict.fromkeys([*declared, *named]))
        for each in sorted(spreads, key=lambda each: -round(spreads[each], 1)):
            if spreads[each] >= _LEAST_SPREAD and len(shown) < len(declared) + _MOST_TELLING:
                shown += [] if any(each.is_like(other) for other in shown) else [each]
        return shown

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

    def trial_ids(self, name: str) -> list[str]:
        return self.activity.ids(self.trials_by_name.get(name, []))

    def shares(self, name: str) -> list[float]:
        """Of each variant's trials, the share that show a behaviour."""
        counts = self.counts(self.trials_by_name.get(name, np.zeros(0, dtype=np.int64)))
        return [shown / max(1, size) for shown, size in zip(counts, self.activity.sizes, strict=True)]

    def counts(self, trials: Places) -> list[int]:
        """How many of these trials each variant has."""
        return [int(count) for count in np.bincount(self.activity.arm[trials], minlength=len(self.variants))]
