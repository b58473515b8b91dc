import threading

import pytest

from gate.process import resources
from tests.cache.cases import Case, configure

GB = 1 << 30
VERSIONS = {
    "v2": {
        "proc/self/cgroup": "0::/job/step",
        "sys/fs/cgroup/job/cpu.max": "50000 100000",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000",
        "sys/fs/cgroup/job/step/memory.max": "max",
        "sys/fs/cgroup/job/memory.max": str(4 * GB),
        "sys/fs/cgroup/job/memory.current": str(3 * GB),
        "sys/fs/cgroup/job/memory.stat": f"anon 1\ninactive_file {GB}",
    },
    "v1": {
        "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": str(4 * GB),
        "sys/fs/cgroup/memory/memory.usage_in_bytes": str(3 * GB),
        "sys/fs/cgroup/memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
    },
}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_containers_limits_count_instead_of_the_machines(project, version):
    project.write("proc/meminfo", f"MemTotal: 99999999 kB\nMemAvailable: {64 << 20} kB")
    assert resources.free_memory(str(project.folder)) == 64 * GB
    for name, content in VERSIONS[version].items():
        project.write(name, content)
    assert (resources.cores(str(project.folder)), resources.free_memory(str(project.folder))) == (1, 2 * GB)


def test_a_model_waits_until_it_fits_or_is_alone():
    admission, admitted = resources.Admission(lambda: 10), threading.Event()

    def too_large():
        with admission.of(99):
            admitted.set()

    with admission.of(6), admission.of(4):
        threading.Thread(target=too_large).start()
        assert not admitted.wait(0.2)
    assert admitted.wait(60)


def test_models_run_side_by_side(project):
    meet = "import time\nopen('{}', 'w').close()\nwhile not os.path.exists('{}'):\n    time.sleep(0.01)\nk = 2"
    cases = {mine: Case(meet.format(mine, theirs), keys={"timeout": 60}) for mine, theirs in ("ab", "ba")}
    assert project.check(configure(project, cases), "--jobs", "2").code == 0


def test_a_model_that_runs_out_of_memory_in_company_gets_another_run_alone(project):
    once = "if not os.path.exists('tried'):\n    open('tried', 'w').close()\n    os.kill(os.getpid(), 9)\nk = 2"
    cases = {"crowded": Case(once), "huge": Case("raise MemoryError"), "small": Case("k = 2")}
    outcome = project.check(configure(project, cases), "--jobs", "2")
    assert [model["status"] for model in outcome.report["models"]] == ["pass", "fail", "pass"]
