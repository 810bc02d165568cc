from types import SimpleNamespace

import anyio
import pytest

from evalkit.study import capacity
from evalkit.study.spec import StudySpec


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


HOSTED = SimpleNamespace(spends=True, is_remote=True, starts_programs=False)


def test_slurms_memory_for_each_cpu_limits_the_trials_at_once(monkeypatch):
    monkeypatch.setattr(capacity, "usable_cores", lambda: 4)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "300")
    assert capacity.trials_at_once(StudySpec(arms=[{}]), [HOSTED], jobs=1) == 3


@pytest.mark.parametrize(
    ("settings", "jobs", "in_all"),
    [({}, 1, 16), ({}, 16, 32), ({"concurrency": 64}, 1, 64), ({"requests_at_once": 100}, 16, 96)],
)
def test_the_jobs_of_a_run_share_the_limit_on_requests(monkeypatch, settings, jobs, in_all):
    monkeypatch.setattr(capacity, "usable_cores", lambda: 2)
    monkeypatch.setattr(capacity, "usable_memory", lambda: 2**40)
    assert jobs * capacity.trials_at_once(StudySpec(arms=[{}], **settings), [HOSTED], jobs) == in_all


@pytest.mark.parametrize(("driver", "at_once"), [("model", 5), ("codex", 3), ("claude_code", 3)])
def test_a_real_client_needs_memory_of_its_own(monkeypatch, driver, at_once):
    monkeypatch.setattr(capacity, "usable_memory", lambda: 2 * 10**9)
    agent = SimpleNamespace(**vars(HOSTED) | {"starts_programs": driver != "model"})
    assert capacity.trials_at_once(StudySpec(arms=[{"driver": driver}]), [agent], jobs=1) == at_once
