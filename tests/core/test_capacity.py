import anyio
import pytest

from evalkit.study import capacity


@pytest.fixture
def glances(monkeypatch):
    """Waits for room on a host whose queue has these lengths in turn, and tells how often it looked."""

    def wait(running, *queues, cores=1):
        seen = []

        def runnable():
            seen.append(queues[min(len(seen), len(queues) - 1)])
            return seen[-1]

        monkeypatch.setattr(capacity, "usable_cores", lambda: cores)
        monkeypatch.setattr(capacity, "_runnable_threads", runnable)
        anyio.run(capacity.wait_for_room, running)
        return len(seen)

    return wait


def test_a_trial_beyond_one_a_core_waits_until_the_queue_is_short(glances):
    assert glances(0, 9999) == 0
    assert glances(1, 9999, 9999, 0) == 3


def test_other_peoples_work_holds_no_trial_back_for_ever(glances):
    assert glances(16, 9999, cores=16) < 10
