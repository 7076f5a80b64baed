import pytest

from koboldish.llama.limits import memory_bytes, threads_within

V1 = {"proc/self/cgroup": "4:cpu,cpuacct:/job\n3:memory:/job\n"}
V2 = {"proc/self/cgroup": "0::/pod/job\n"}
SIBLINGS = {
    f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings": f"{3 << n // 2 * 2:x}"
    for n in range(8)
}


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("allowed", "files", "threads"),
    [
        (None, {}, 8),
        (set(range(16)), {}, 8),
        ({0, 1, 2}, {}, 3),
        ({0, 1, 2}, SIBLINGS, 2),
        (None, V2 | {"sys/fs/cgroup/pod/job/cpu.max": "max 100000"}, 8),
        (None, V2 | {"sys/fs/cgroup/pod/cpu.max": "250000 100000"}, 2),
        (None, V2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (
            None,
            V1
            | {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "400000"}
            | {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000"},
            4,
        ),
    ],
)
def test_threads_on_eight_cores(tmp_path, allowed, files, threads):
    assert threads_within(8, allowed, machine(tmp_path, files)) == threads


@pytest.mark.parametrize(
    "files",
    [
        V1 | {"sys/fs/cgroup/memory/job/memory.limit_in_bytes": "4096\n"},
        V2 | {"sys/fs/cgroup/pod/job/memory.max": "max\n", "sys/fs/cgroup/pod/memory.max": "4096"},
    ],
)
def test_a_containers_memory(tmp_path, files):
    assert memory_bytes(machine(tmp_path, files)) == 4096
