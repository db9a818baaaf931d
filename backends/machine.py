"""The CPUs and memory that this process may really use, containers and batch jobs included."""

import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CPU_INFO = Path("/proc/cpuinfo")
CPU_TIMES = Path("/proc/stat")
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")  # lines of memory.stat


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


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of a group's files that exist. "max" and -1, which mean no limit, are left out."""
    return [int(word) for name in names for word in read_text(group / name).split() if word.isdigit()]


def usable_cpus() -> int:
    """The CPUs in the affinity mask, capped by any CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _cgroups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                count = min(count, math.ceil(quota / period))
    return max(count, 1)


def cpu_model() -> str:
    """The CPU's name. Linux gives an Arm CPU none of its own, so that is known by its maker's and cores' codes."""
    table = read_text(CPU_INFO)
    makers = re.findall(r"(?m)^CPU implementer\s*: (\w+)", table)
    cores = re.findall(r"(?m)^CPU part\s*: (\w+)", table)
    if makers and cores:
        maker = "+".join(sorted(set(makers)))
        core = "+".join(sorted(set(cores)))
        return f"Arm (implementer {maker}, part {core})"
    return proc_value(CPU_INFO, "model name") or platform.machine()


def busy_seconds() -> float:
    """CPU time since boot of the cores in this process's affinity mask, with what a hypervisor took from them."""
    if not hasattr(os, "sched_getaffinity"):
        import psutil

        times = psutil.cpu_times()
        return times.user + times.nice + times.system
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for line in read_text(CPU_TIMES).splitlines():  # by name: psutil's list shifts when a core is offline
        name, *columns = line.split()
        if name in ours:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, columns[:8])
            ticks += user + nice + system + irq + softirq + steal
    return ticks / os.sysconf("SC_CLK_TCK")


def _memory_limits(group: Path) -> list[int]:
    """Above `memory.high` a process is not killed but throttled, which spoils its times."""
    return _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")


def _memory_in_use(group: Path) -> int:
    """What a group and its descendants hold, less the caches that the kernel would drop to make room."""
    counts = dict(line.split() for line in read_text(group / "memory.stat").splitlines())
    # Version 1 counts the descendants only under the names that start with total_.
    caches = (counts.get(f"total_{name}", counts.get(name, 0)) for name in _RECLAIMABLE)
    charged = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
    return max(charged - sum(map(int, caches)), 0)


def _physical_memory() -> tuple[int, int]:
    """The machine's total and available bytes. On Linux it takes no psutil, which a worker's interpreter may lack."""
    total, available = (proc_value("/proc/meminfo", key) for key in ("MemTotal", "MemAvailable"))
    if total and available:
        return 1024 * int(total.split()[0]), 1024 * int(available.split()[0])
    import psutil

    return psutil.virtual_memory().total, psutil.virtual_memory().available


def memory_limit() -> int:
    """Physical memory in bytes, capped by any control group's limit."""
    limits = [limit for group in _cgroups("memory") for limit in _memory_limits(group)]
    return min([_physical_memory()[0], *limits])


def available_memory() -> int:
    """Bytes that a new process could take without being swapped, throttled or killed."""
    room = [limit - _memory_in_use(group) for group in _cgroups("memory") for limit in _memory_limits(group)]
    return max(min([_physical_memory()[1], *room]), 0)


def proc_value(path: str | Path, key: str) -> str | None:
    """The value on the line that starts with `key` in a /proc table."""
    for line in read_text(Path(path)).splitlines():
        if line.startswith(key):
            return line[len(key) :].strip(" \t:")
    return None
