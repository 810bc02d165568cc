"""Stored results, for notebooks and scripts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.store import results as store

if TYPE_CHECKING:
    import pandas as pd

    from evalkit.analysis.decision import Choice
    from evalkit.analysis.metrics import Direction
    from evalkit.report.decision import Decision


class Results(store.Results):
    """The studies of a store, as they were when loaded. A notebook shows their comparison."""

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """The view `trials`. Its column `variant_facts` lets `decide` reach the same decision from the DataFrame."""
        from evalkit.analysis.sources.frame import with_facts

        return with_facts(self, super().trials)

    @cached_property
    def decision(self) -> "Decision":
        """What to ship or keep, by the study's own baseline and margin. `evalkit.decide` takes others."""
        from evalkit.report.decision import state

        return state(self._choice)

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """Each setting's effect under each model and pooled over them, and its interactions."""
        return self._effects(None)

    def effects_by(self, column: str) -> "pd.DataFrame":
        """Each setting's effect at each value of `tag`, of another setting, or of a column of `trials`."""
        return self._effects(column)

    def _effects(self, by: str | None) -> "pd.DataFrame":
        import pandas as pd

        from evalkit.report.records import effect_records

        return pd.DataFrame(effect_records(self._choice, by))

    @cached_property
    def scorecard(self) -> "pd.DataFrame":
        """Each variant against the baseline, on each row of the study's `scorecard`."""
        import pandas as pd

        from evalkit.report.scorecard import scorecard_records

        return pd.DataFrame(scorecard_records(self._choice))

    @cached_property
    def causes(self) -> "pd.DataFrame":
        """The behaviours that go with each variant's difference from the baseline, ranked."""
        return self._explained("causes")

    @cached_property
    def behaviours(self) -> "pd.DataFrame":
        """How many of each variant's trials show each behaviour."""
        return self._explained("behaviours")

    @cached_property
    def token_sources(self) -> "pd.DataFrame":
        """Where each variant's tokens and dollars go, per trial."""
        return self._explained("token_sources")

    def _explained(self, table: str) -> "pd.DataFrame":
        import pandas as pd

        from evalkit.report.why.records import COLUMNS, records

        return pd.DataFrame(records(list(self._choice.study.explanations.values()), table), columns=COLUMNS[table])

    def trend(
        self,
        *,
        study: str | None = None,
        variant: str | None = None,
        metric: str = "passed",
        better: "Direction | None" = None,
    ) -> "pd.DataFrame":
        """The suite of `study`, by default the latest, across the loaded studies."""
        import pandas as pd

        from evalkit.analysis.trend import follow

        return pd.DataFrame(follow(self, study=study, variant=variant, metric=metric, better=better).records())

    @cached_property
    def _choice(self) -> "Choice":
        from evalkit.analysis.decision import choose
        from evalkit.analysis.sources.store import read_study

        return choose(read_study(self))

    def _repr_html_(self) -> str:
        from evalkit.report.formats.notebook import results_html

        return results_html(self)


def load(results: str | Path = "results", study: str | Sequence[str] | None = None) -> Results:
    """Open every study in a store, or those named."""
    return Results(*store.find_studies(results, study))
