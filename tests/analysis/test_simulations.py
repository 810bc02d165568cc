"""The promises of docs/method.md, on the first half of the seeded studies that its tables report."""

import pytest

from benchmarks import simulate
from benchmarks.simulate import DESIGNS, GROWTHS, NULLS, TRUTHS

pytestmark = pytest.mark.suite

STUDIES = simulate.STUDIES // 2


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("world", TRUTHS)
def test_intervals_cover_the_truth(world, design):
    assert simulate.coverage(TRUTHS[world], design, STUDIES) >= 0.93


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("world", NULLS)
def test_equal_variants_are_rarely_called_different(world, design):
    assert simulate.called(NULLS[world], design, STUDIES) <= 0.05


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_a_loss_as_large_as_the_margin_is_rarely_called_no_worse(design):
    assert simulate.called(simulate.BROKEN, design, STUDIES, ["better", "no_worse"], margin=0.1) <= 0.05


def test_a_real_lift_is_found():
    assert simulate.called(simulate.lifted(0.1), simulate.unclustered(100, 5), STUDIES, ["better"]) >= 0.8


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("world", ["identical", "identical cost"])
def test_extending_a_study_does_not_make_differences(world, growth):
    assert simulate.called_at_any_look(NULLS[world], GROWTHS[growth], STUDIES) <= 0.05


def test_it_would_if_looks_were_not_recorded():
    looks = GROWTHS["20 to 120 tasks, 1 repeat"]
    assert simulate.called_at_any_look(NULLS["identical"], looks, STUDIES, recorded=False) > 0.07


@pytest.mark.parametrize("design", DESIGNS[2:6], ids=str)
def test_the_effect_that_a_study_could_have_seen_is_seen(design):
    assert 0.7 <= simulate.power_at_claim(design, STUDIES)[1] <= 0.9
