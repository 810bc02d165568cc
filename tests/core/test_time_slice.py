import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit.study.time_slice import lengthen_time_slice

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the setting")


def child_scheduling():
    """A new process's priority, and its time slice where the kernel shows one."""
    shown = subprocess.check_output(["cat", "/proc/self/sched"], text=True)
    return {name: int(value) for name, value in re.findall(r"^(prio|se\.slice) +: +(\d+)", shown, re.MULTILINE)}


def test_children_get_the_longer_slice_while_niceness_and_other_threads_stay():
    def in_a_nice_thread():
        os.nice(3)
        before = child_scheduling()
        lengthen_time_slice()
        return before, child_scheduling()

    usual = child_scheduling()
    with ThreadPoolExecutor(1) as thread:
        before, after = thread.submit(in_a_nice_thread).result()
    is_supported = tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 12)
    assert after == (before | {"se.slice": 50_000_000} if is_supported else before)
    assert child_scheduling() == usual
