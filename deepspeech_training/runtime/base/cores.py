"""How many processor cores there are to use."""

import contextlib
import math
import os
from pathlib import Path

_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # as `docker --cpus` or a Kubernetes limit sets it: "200000 100000" is 2 cores


def usable_cores() -> int:
    """Those that this process may run on, which a scheduler, `taskset` or a quota can make fewer than all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
        allowed, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(allowed / period))
    return cores
