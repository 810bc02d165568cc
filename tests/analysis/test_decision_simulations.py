"""The promises of docs/method.md for the decision, on half of the seeded studies that its tables report."""

import pytest

from benchmarks import simulate_capable, simulate_decisions, simulate_effects

pytestmark = pytest.mark.suite

STUDIES = simulate_decisions.STUDIES // 2


@pytest.mark.parametrize("world", simulate_decisions.worlds())
def test_the_decision_is_as_reliable_as_promised(world):
    _, least, most = simulate_decisions.worlds()[world]
    assert least <= simulate_decisions.share(world, STUDIES) <= most


@pytest.mark.parametrize("world", simulate_decisions.SAVINGS)
def test_reuse_needs_about_three_fifths_of_the_trials(world):
    is_decided_at_once = world == "a lift of 20 points"  # so that the check is a larger part of it
    assert simulate_decisions.share_of_trials(world) <= (2 / 3 if is_decided_at_once else 0.6)


@pytest.mark.parametrize("world", simulate_effects.WORLDS)
def test_interactions_and_changes_are_found_where_they_are(world):
    found = simulate_effects.found(world)
    assert found >= 0.9 if simulate_effects.WORLDS[world][2] else found <= 0.05


@pytest.mark.parametrize("world", simulate_capable.worlds())
def test_the_decision_is_as_reliable_as_promised_for_a_capable_model(world):
    _, least, most = simulate_capable.worlds()[world]
    assert least <= simulate_capable.share(world, STUDIES) <= most
