"""The methods, against SciPy, statsmodels and published figures."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from evalkit.analysis.stats.inference import Sample, holm, paired_p, t_interval, tango_interval, yes_no_interval
from evalkit.analysis.stats.power import units_needed

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def sample(differences, clusters=None):
    return Sample.of(np.array(differences, float), np.arange(len(differences)) if clusters is None else clusters)


@quick
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=9))
def test_p_is_the_exact_permutation_test_even_with_ties(fifths):
    exact = stats.permutation_test([np.array(fifths)], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert paired_p(sample(np.array(fifths) / 5)) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize(("gained", "lost"), [(6, 16), (0, 5), (300, 260), (4, 4)])
def test_p_for_single_outcomes_is_mcnemars_exact_one(gained, lost):
    differences = [1] * gained + [-1] * lost + [0] * 50
    assert paired_p(sample(differences)) == pytest.approx(mcnemar([[0, gained], [lost, 0]], exact=True).pvalue)


def test_many_tasks_get_the_paired_t_test():
    differences = np.random.default_rng(0).normal(0.2, 1, 80)
    oracle = stats.ttest_1samp(differences, 0)
    assert paired_p(sample(differences)) == pytest.approx(oracle.pvalue)
    assert t_interval(sample(differences), 0.05) == pytest.approx(tuple(oracle.confidence_interval()))


def test_standard_error_of_equal_clusters_is_the_cluster_robust_one():
    differences, clusters = np.random.default_rng(0).normal(size=60), np.arange(60) // 5
    fit = sm.OLS(differences, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert sample(differences, clusters).error == pytest.approx(fit.bse[0])


@pytest.mark.parametrize("p_values", [[0.03], [0.04, 0.001, 0.03, 0.6, 0.03, 0.7, 0.011]])
def test_holm_matches_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_tango_without_disagreement_has_its_closed_form():
    reach = 1.959964**2 / (20 + 1.959964**2)
    assert tango_interval(0, 0, 20, 0.05) == pytest.approx((-reach, reach))


def test_changes_all_one_way_reach_as_far_as_clopper_and_pearson():
    fewest, most = proportion_confint(16, 100, method="beta")
    assert yes_no_interval(0, 16, 100, 0.05) == pytest.approx((-most, -fewest))


@quick
@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 30))
def test_yes_no_interval_holds_the_estimate_and_mirrors(gained, lost, same):
    pairs = max(gained + lost + same, 1)
    low, high = yes_no_interval(gained, lost, pairs, 0.05)
    assert -1 <= low <= (gained - lost) / pairs <= high <= 1
    assert yes_no_interval(lost, gained, pairs, 0.05) == pytest.approx((-high, -low), abs=1e-6)


def test_millers_published_example():
    assert units_needed(1 / 9, 0.03) == 969
