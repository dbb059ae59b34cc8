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


def test_version_one_cgroups_bind(cgroups):
    files = {"memory/a/memory.limit_in_bytes": "900", "memory/a/memory.stat": "total_rss 300"}
    cgroups("4:memory:/a\n", files)
    assert process.free_memory() == 600


def test_a_slurm_allocation_binds(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2000")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert process.free_memory() < 2000 * 2**20
    assert process.usable_cores() == 1
