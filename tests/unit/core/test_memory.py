from types import SimpleNamespace

import psutil
import pytest

from lfgmm.core import memory

MACHINE = SimpleNamespace(total=10_000, available=8_000)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({}, (10_000, 8_000), id="not Linux"),
        pytest.param(
            {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
            (10_000, 8_000),
            id="no limit",
        ),
        pytest.param(
            {
                "proc/self/cgroup": "0::/\n",
                "sys/fs/cgroup/memory.max": "2000\n",
                "sys/fs/cgroup/memory.current": "1900\n",
                "sys/fs/cgroup/memory.stat": "anon 400\nactive_file 500\ninactive_file 1000\n",
            },
            (2000, 1600),
            id="version 2 container with a full page cache",
        ),
        pytest.param(
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "3000\n",
                "sys/fs/cgroup/job/memory.current": "500\n",
            },
            (3000, 2500),
            id="batch job with a limit on its parent",
        ),
        pytest.param(
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
                "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 300\n",
            },
            (4000, 3300),
            id="version 1 container",
        ),
    ],
)
def test_memory_is_limited_by_control_groups(files, expected, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "FILESYSTEM_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: MACHINE)
    assert memory.get_memory() == expected
