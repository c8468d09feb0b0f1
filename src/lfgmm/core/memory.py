"""The memory of the machine, or of the container or batch job that the process runs in."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

FILESYSTEM_ROOT = Path("/")
# By the controller field of /proc/self/cgroup, which is empty in version 2: the mount point, the
# files of the limit and the usage, and the prefix of the page-cache keys in memory.stat.
_CGROUP_LAYOUTS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class Memory(NamedTuple):
    """Amounts of memory in bytes."""

    total: int
    available: int


def get_memory() -> Memory:
    """Return the machine's memory, reduced to the limits of this process's control groups."""
    machine = psutil.virtual_memory()
    limits = [Memory(machine.total, machine.available), *_read_cgroup_limits()]
    return Memory(min(m.total for m in limits), min(m.available for m in limits))


def _read_cgroup_limits() -> Iterator[Memory]:
    """Yield the limit of the process's Linux control group and of each of its ancestors."""
    membership = FILESYSTEM_ROOT / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group_name = line.split(":", 2)
        if controller not in _CGROUP_LAYOUTS:
            continue
        mount_point, limit_name, usage_name, prefix = _CGROUP_LAYOUTS[controller]
        group = Path(group_name.lstrip("/"))
        for ancestor in (group, *group.parents):
            directory = FILESYSTEM_ROOT / mount_point / ancestor
            # A container sees only its own part of the hierarchy, and "max" means no limit.
            with suppress(OSError, ValueError):
                limit = int((directory / limit_name).read_text())
                usage = int((directory / usage_name).read_text())
                yield Memory(limit, max(limit - usage + _read_cache_size(directory, prefix), 0))


def _read_cache_size(directory: Path, prefix: str) -> int:
    """Return the size of a group's page cache, which counts as usage but is reclaimable."""
    with suppress(OSError):
        statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
        return sum(int(statistics.get(f"{prefix}{k}_file", 0)) for k in ("active", "inactive"))
    return 0
