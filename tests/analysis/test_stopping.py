import pandas as pd
import pytest

import evalkit
from benchmarks.simulate_stopping import CASES, simulate
from evalkit.analysis.stats.inference import last_critical_value


@pytest.mark.parametrize(("rounds", "shape", "published"), [(5, 0.5, 2.413), (5, 0, 2.040), (10, 0.25, 2.199)])
def test_the_boundary_has_the_published_critical_values(rounds, shape, published):
    """Pocock's, O'Brien and Fleming's, and one of Wang and Tsiatis's between them."""
    assert last_critical_value(0.05, rounds, shape) == pytest.approx(published, abs=0.001)


def test_an_early_round_needs_more_evidence_in_both_scopes():
    rows = [
        {"variant": variant, "task": task, "passed": variant == "new" and task < 8}
        for variant in ("baseline", "new")
        for task in range(30)
    ]
    fixed, early = (evalkit.compare(pd.DataFrame(rows).assign(max_repeats=most)).iloc[0] for most in (None, 10))
    assert (fixed.suite_verdict, fixed.verdict) == ("better", "better")
    assert (early.suite_verdict, early.verdict) == ("inconclusive", "inconclusive")
    assert early.suite_low < 0 < fixed.suite_low
    assert early.low < fixed.low


@pytest.mark.suite
def test_stopping_holds_its_bounds_in_simulation():
    found = {name: simulate(*case, studies=4000) for name, case in CASES.items()}
    assert max(found[name].different for name in ("identical", "eight identical", "noisy, identical")) <= 0.05
    assert min(figures.coverage for figures in found.values()) >= 0.95
    assert found["10 points worse, margin 0.1"].no_worse <= 0.05
    assert found["20-point lift"].trials <= 0.35
    assert found["identical, margin 0.1"].trials <= 0.6
    for name in ("20-point lift", "10-point lift"):
        assert found[name].full_study - found[name].different <= 0.05
