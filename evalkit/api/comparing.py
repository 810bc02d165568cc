"""`evalkit.compare` and `evalkit.decide`, for stored results or any DataFrame of trials."""

from typing import Any

import pandas as pd

from evalkit.analysis.data import StudyData
from evalkit.analysis.decision import Choice, choose
from evalkit.analysis.metrics import Direction
from evalkit.analysis.sources.frame import NEVER_POOLED, one_study, read_frame, stored_trials
from evalkit.analysis.sources.store import read_study
from evalkit.errors import EvalkitError
from evalkit.report.decision import Decision, state
from evalkit.report.notes import left_out, model_judged
from evalkit.report.records import comparison_record
from evalkit.store.results import Results

_COLUMNS: tuple[str, ...] = ("variant", "metric", "tasks", "difference", "low", "high", "p", "p_adjusted", "verdict")
_COLUMNS += ("suite_low", "suite_high", "suite_p", "suite_p_adjusted", "suite_verdict")
_SHOWN = ("variant", "metric", "tasks", "suite_verdict", "difference", "suite_low", "suite_high", "verdict")


class ComparisonTable(pd.DataFrame):  # type: ignore[misc]
    """The DataFrame that `evalkit.compare` returns. Anything derived from it is an ordinary one."""

    def _repr_html_(self) -> str:
        """For a notebook, show the main columns and the full explanation, which pandas would shorten."""
        leading = self.columns[: self.columns.get_loc("metric")] if "metric" in self else self.columns
        keys = [key for key in leading if key not in NEVER_POOLED or self[key].nunique(dropna=False) > 1]
        ruled_out = ["ruled_out"] if "ruled_out" in self and self["ruled_out"].any() else []
        main = self.filter(list(dict.fromkeys([*keys, *ruled_out, *_SHOWN, "explanation"])))
        table = main.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="–")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def compare(
    trials: pd.DataFrame | Results,
    baseline: str | None = None,
    metric: str = "passed",
    *,
    margin: float | None = None,
    better: Direction | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
    by: str | None = None,
    sides: str = "variant",
) -> pd.DataFrame:
    """Compare each variant with the baseline, paired by task, within each study, driver, model and client.

    The `suite_` columns are about these very tasks; `verdict`, `low`, `high` and `p` are about tasks like them.

    trials: loaded results, or a DataFrame with a row for each trial and the columns `variant`, `task` and the metric.
        The other columns of `results.trials`, such as `status`, `cluster` and `tags`, are used if they are there.
    baseline: what the others are compared with. By default a study's own, or the variant called `baseline`.
    margin: the largest loss, in the metric's unit, that still earns the verdict `no_worse`.
    better: "higher" or "lower", for a metric whose name does not tell.
    effect: the difference for which `tasks_needed` and `repeats_needed` are given.
    cluster: the column that groups tasks which are not independent; None treats all as independent.
    by: "tag" or another column, for a comparison at each of its values.
    sides: the column whose values are compared, such as "study" or "model". Each variant then meets itself.
    """
    frame, other_tasks = stored_trials(trials, sides) if isinstance(trials, Results) else (trials, [])

    def read(by: str | None) -> list[StudyData]:
        criteria: dict[str, Any] = {"margin": margin, "better": better, "effect": effect, "cluster": cluster}
        return read_frame(frame, baseline=baseline, metric=metric, by=by, sides=sides, **criteria)

    studies = read(by)
    wholes = {study.name: choose(study) for study in (read(None) if by else studies) if sides == "variant"}
    labels = {
        str(label): label for label in frame[sides if sides in frame else "variant"].astype(object).drop_duplicates()
    }
    judges = set(frame["judge"].dropna().astype(str)) if "judge" in frame else set()
    notes = [*left_out(other_tasks), *([model_judged(judges)] if judges else [])]
    records = []
    for study in studies:
        choice = wholes.get(study.name) or Choice(study, [])
        for group in study.groups:
            for item in group.comparisons:
                row = comparison_record(choice, group, item)
                side = row.pop("variant")
                row["explanation"] = " ".join([row["explanation"], *notes])
                records.append(group.keys | {sides: labels.get(side, side)} | row)
    keys = [key for key in NEVER_POOLED if key in frame]
    return ComparisonTable(records) if records else ComparisonTable(columns=[*keys, *_COLUMNS])


def decide(
    trials: pd.DataFrame | Results,
    baseline: str | None = None,
    metric: str = "passed",
    *,
    margin: float | None = None,
    better: Direction | None = None,
    effect: float | None = None,
    cluster: str | None = "cluster",
) -> Decision:
    """Decide what to ship or keep, and why. It takes the arguments of `compare`, for one study.

    Loaded results also know the store's other studies, which may speak against a variant.
    """
    criteria: dict[str, Any] = {
        "baseline": baseline,
        "metric": metric,
        "margin": margin,
        "better": better,
        "effect": effect,
    }
    if isinstance(trials, Results):
        if cluster != "cluster":
            raise EvalkitError("Loaded results have their tasks' own clusters. To choose others, give results.trials.")
        return state(choose(read_study(trials, **criteria)))
    return state(choose(one_study(read_frame(trials, cluster=cluster, **criteria))))
