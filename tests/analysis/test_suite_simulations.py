"""The promises of docs/method.md for the suite scope, on the same seeded studies that its tables report."""

import pytest

from benchmarks import simulate_suite as simulate
from benchmarks.simulate_suite import DESIGNS, NULLS, STUDIES, TRUTHS

pytestmark = pytest.mark.suite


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
    assert simulate.wrongly_no_worse(design, STUDIES) <= 0.05


def test_a_lift_of_20_points_is_found_with_30_tasks_and_4_repeats():
    assert simulate.called(simulate.LIFT, (30, 4), STUDIES) >= 0.9


@pytest.mark.parametrize("tasks", [10, 30, 100])
@pytest.mark.parametrize("world", ["identical", "identical tokens"])
def test_extending_a_study_does_not_make_differences(world, tasks):
    assert simulate.called_at_any_look(NULLS[world], tasks, STUDIES) <= 0.05
