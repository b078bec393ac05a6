"""How much memory there is to use."""

import contextlib
from pathlib import Path
from typing import Iterator

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_memory() -> int:
    """The bytes that this process may still take, under the machine's size, its container's cap and `ulimit`."""
    process = psutil.Process()
    used = process.memory_info()
    room = psutil.virtual_memory().total - used.rss
    if psutil.LINUX:
        room = min([room, *(cap - used.rss for cap in _cgroup_caps())])
        for limit, counted in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            cap = process.rlimit(limit)[0]
            if cap != psutil.RLIM_INFINITY:
                room = min(room, cap - counted)
    return max(int(room), 0)


def _cgroup_caps() -> Iterator[int]:
    """Those of the process's group and of each above it. A container sees its own as the topmost."""
    groups = _OWN_CGROUPS.read_text("utf-8", "replace") if _OWN_CGROUPS.exists() else ""
    for line in groups.splitlines():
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
