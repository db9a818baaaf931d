"""The CPUs and memory that this process may really use, containers and batch jobs included."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def read_text(path: Path) -> str:
    """The text of a system file, or nothing where this system lacks it."""
    try:
        return path.read_text()
    except OSError:
        return ""


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors: a limit on any of them binds."""
    for line in read_text(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            yield from (CGROUP_ROOT / controllers / part for part in (relative, *relative.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    return [int(word) for name in names for word in read_text(folder / name).split() if word.isdigit()]


def usable_cpus() -> int:
    """The CPUs in the affinity mask, capped by any CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            count = min(count, math.ceil(quota[0] / quota[1]))
    return max(count, 1)


def memory_limit() -> int:
    """Physical memory in bytes, capped by any control group's limit."""
    limits = [n for f in _cgroups("memory") for n in _numbers(f, "memory.max", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *limits])


def available_memory() -> int:
    """Bytes that a new process could take without swapping."""
    return min(psutil.virtual_memory().available, memory_limit())


def proc_value(path: str, key: str) -> str | None:
    """The value on the line that starts with `key` in a /proc table."""
    for line in read_text(Path(path)).splitlines():
        if line.startswith(key):
            return line[len(key) :].strip(" \t:")
    return None
