"""Longer turns on a core, for when more trials run than there are cores.

Linux switches between busy processes every few milliseconds, and each then has to fill the core's caches again.
"""

import ctypes
import os
import platform
import struct
import sys

_SLICE_NANOSECONDS = 50_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # neither Python nor glibc before 2.41 wraps this system call
_KEEP_POLICY = 0x08


def lengthen_time_slice() -> None:
    """For the calling thread, and all that it starts from now on. Linux before 6.12 ignores the request."""
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(platform.machine())):
        niceness = os.getpriority(os.PRIO_PROCESS, 0)
        # struct sched_attr: size, policy, flags, nice, priority, runtime, deadline, period
        attributes = struct.pack("IIQiIQQQ", 48, 0, _KEEP_POLICY, niceness, 0, _SLICE_NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)
