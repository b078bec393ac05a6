"""How many processor cores there are to use, and how much memory."""

import contextlib
import math
import os
from pathlib import Path
from typing import Dict, Iterator

_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # as `docker --cpus` or a Kubernetes limit sets it: "200000 100000" is 2 cores
_CGROUPS = Path("/sys/fs/cgroup")
_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """Those that this process may run on, which a scheduler, `taskset` or a quota can make fewer than all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
        allowed, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(allowed / period))
    return cores


def usable_memory() -> int:
    """The bytes that this process may still take, under the machine's size, its container's cap and `ulimit`."""
    import resource  # Windows has none, and nearly every command imports this module

    used = _memory_in_use()
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    room = min([machine, *_cgroup_caps()]) - used.get("VmRSS", 0)
    for limit, counted in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
        cap = resource.getrlimit(limit)[0]
        if cap != resource.RLIM_INFINITY:
            room = min(room, cap - used.get(counted, 0))
    return max(room, 0)


def _process_facts(name: str) -> Iterator[str]:
    with contextlib.suppress(OSError):  # only Linux has them
        yield from (_PROCESS / name).read_text("utf-8", "replace").splitlines()


def _memory_in_use() -> Dict[str, int]:
    sizes = (line.split() for line in _process_facts("status") if line.startswith("Vm"))
    return {name.rstrip(":"): int(kilobytes) << 10 for name, kilobytes, _ in sizes}


def _cgroup_caps() -> Iterator[int]:
    """Those of the process's group and of each above it. A container sees its own as the topmost."""
    for line in _process_facts("cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            top, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            top, name = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
                yield int((top / folder / name).read_text())
