import pytest

from bigspectral.blocks import process


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"own": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(process, "_CGROUPS", tmp_path)
        monkeypatch.setattr(process, "_OWN_CGROUPS", tmp_path / "own")

    return write


def test_a_parent_cgroup_binds_and_page_cache_does_not_count(cgroups):
    files = {
        "job/memory.max": "900",
        "job/memory.stat": "anon 200\nfile 650",
        "job/cpu.max": "50 100",
    }
    cgroups("0::/job/step\n", files | {"job/step/memory.max": "max", "job/step/cpu.max": "max 100"})
    assert (process.free_memory(), process.usable_cores()) == (700, 1)


def test_a_soft_limit_and_shared_memory_count_in_a_cgroup_with_a_space_in_its_name(cgroups):
    files = {"my job/memory.high": "900\n", "my job/memory.stat": "anon 200\nshmem 300\n"}
    cgroups("0::/my job\n", files | {"my job/memory.max": "2000\n"})
    assert process.free_memory() == 400


def test_version_one_cgroups_bind(cgroups):
    files = {"memory/a/memory.limit_in_bytes": "900", "memory/a/memory.stat": "total_rss 300"}
    cgroups("4:memory:/a\n", files)
    assert process.free_memory() == 600


@pytest.mark.parametrize("cpus", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"])
def test_a_slurm_allocation_binds(monkeypatch, cpus):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2000")
    monkeypatch.setenv(cpus, "1")
    assert process.free_memory() < 2000 * 2**20
    assert process.usable_cores() == 1
