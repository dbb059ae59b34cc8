import shutil
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigspectral import SpectralClustering, SpectralEmbedding, open_rows
from bigspectral.pipeline import views
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.plan import Machine, make_plan
from bigspectral.pipeline.settings import Settings, parse_bytes
from tests.problems import blobs

WORKER = {"address": "w1", "nthreads": 1, "memory_limit": 1e9}
WORKER |= {"spill_disk": 1e12, "temporary_disk": 1e12}


def plan_for(n, limit, resident=200e6, cores=2, workers=()):
    machine = Machine(int(limit), int(resident), cores, list(workers), None)
    return make_plan(Job(n, 50, 16, 10, 16, reading=40e6), Settings(), machine)


@pytest.mark.parametrize(
    ("text", "size"), [("4GB", 4e9), (" 1.5 g", 1.5e9), ("2MiB", 2**21), (3e9, 3e9)]
)
def test_sizes_are_decimal_unless_they_say_otherwise(text, size):
    assert parse_bytes(text) == size


@given(st.integers(2, 3_000_000), st.floats(1e9, 1e11), st.integers(1, 64))
def test_a_plan_keeps_to_its_limit(n, limit, cores):
    plan = plan_for(n, limit, cores=cores)
    assert plan.peak <= limit
    assert 1 <= plan.threads <= min(cores, plan.n_blocks)


def test_a_tight_limit_uses_the_disk():
    assert plan_for(1_000_000, 1e9).scratch > 0 == plan_for(1_000_000, 64e9).scratch


@given(st.integers(2, 3_000_000), st.floats(1e9, 1e11), st.integers(1, 64), st.integers(0, 8))
def test_the_blocks_follow_the_data_alone(n, limit, cores, n_workers):
    plan = plan_for(n, limit, cores=cores, workers=[WORKER] * n_workers)
    assert plan.n_blocks == plan_for(n, 64e9).n_blocks


@pytest.mark.parametrize(("n", "limit"), [(70_000, 615e6), (420_000, 667e6), (1_050_000, 687e6)])
def test_images_fit_the_least_limits_that_0_1_0_took(n, limit):
    job = Job.of(open_rows(da.zeros((n, 784), dtype="u1", chunks=(10_000, -1))), Settings(10), 50)
    assert make_plan(job, Settings(10), Machine(int(limit), 250 * 10**6, 2, [], None)).threads


def test_tasks_follow_the_workers_own_limits():
    def tasks(limit):
        return plan_for(3_000_000, 9e9, workers=[WORKER | {"memory_limit": limit}] * 3).n_tasks

    assert tasks(1e9) > 3 >= tasks(8e9)
    with pytest.raises(MemoryError, match="Each Dask worker needs about"):
        tasks(5e7)


@pytest.mark.parametrize("projection", ["auto", None])
def test_a_billion_rows_are_planned_on_64_machines(projection):
    rows = open_rows(da.zeros((10**9, 768), dtype="f4", chunks=(5000, -1)))
    settings = Settings(1000, metric="cosine", projection=projection)
    workers = [WORKER | {"nthreads": 8, "memory_limit": 64e9}] * 64
    plan = make_plan(Job.of(rows, settings), settings, Machine(54 * 10**9, 0, 8, workers, None))
    assert plan.n_blocks >= plan.threads == 512


def test_each_disk_is_checked_for_what_goes_to_it(tmp_path, monkeypatch):
    def disk_usage(folder):
        return SimpleNamespace(free=1e12 if folder == str(tmp_path) else 1e9)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    job, settings = Job(3_000_000, 50, 16, 10, 16), Settings(store=tmp_path)
    machine = Machine(10**9, 2 * 10**8, 2, [], str(tmp_path))
    assert make_plan(job, settings, machine).scratch > 1e9
    with pytest.raises(OSError, match="1 GB is free") as caught:
        make_plan(replace(job, scratch=2 * 10**9), settings, machine)
    assert caught.value.filename == tempfile.gettempdir()
    make_plan(replace(job, scratch=2 * 10**9, scratch_folder=str(tmp_path)), settings, machine)


def test_a_later_plan_does_not_count_what_the_job_has_written_against_it(tmp_path, monkeypatch):
    job, machine = Job(3_000_000, 50, 16, 10, 16), Machine(10**9, 2 * 10**8, 2, [], str(tmp_path))
    first = make_plan(job, Settings(store=tmp_path), machine)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e6))
    later = make_plan(replace(job, width=0), Settings(store=tmp_path), machine)
    assert later.scratch < later.after(first, {"graph"}).scratch == first.scratch


def test_a_table_is_decoded_onto_the_stores_disk(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "x.csv", blobs()[0], delimiter=",")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert SpectralClustering(3, store=tmp_path / "r.zarr").fit(tmp_path / "x.csv").n_clusters_ == 3


@pytest.mark.parametrize("disk", ["spill_disk", "temporary_disk"])
def test_a_worker_with_too_little_disk_is_named(disk):
    job = Job(3_000_000, 50, 16, 10, 16, scratch=10**9)
    machine = Machine(9 * 10**9, 2 * 10**8, 2, [WORKER | {disk: 1e8}], None)
    with pytest.raises(OSError, match="100 MB is free.*of the worker w1"):
        make_plan(job, Settings(), machine)


def test_the_textbook_pipeline_is_planned_under_1_gb():
    settings = Settings(10, neighbor_search="nndescent", assign_labels="kmeans")
    job = Job.of(open_rows(da.zeros((300_000, 50), dtype="f4", chunks=(20_000, -1))), settings)
    assert make_plan(job, settings, Machine(10**9, 280 * 10**6, 2, [], None)).peak < 1e9


def unreadable(shape):
    return da.zeros(shape, chunks=(20_000, -1)).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))


def test_a_job_that_cannot_fit_is_refused_before_any_row_is_read():
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ GB .* the limit is 2 GB"):
        SpectralClustering(5, memory_limit="2GB").fit(unreadable((200_000_000, 8)))
    with pytest.raises(MemoryError, match="rbf graph, with about 1,000,000,000,000 entries"):
        SpectralClustering(5, affinity="rbf").fit(unreadable((1_000_000, 8)))


def test_a_dense_epsilon_graph_is_refused_with_its_size():
    X = np.random.default_rng(0).random((300_000, 2))
    with pytest.raises(MemoryError, match="epsilon graph, with about 90,000,"):
        SpectralClustering(2, affinity="epsilon", epsilon=2).fit(X)


def test_a_derived_epsilon_that_joins_too_many_rows_is_refused_too():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[:90_000] *= 1e-4
    with pytest.raises(MemoryError, match="epsilon graph, with about 8,"):
        SpectralClustering(2, affinity="epsilon", memory_limit="20GB").fit(X)


def test_an_embedding_that_does_not_fit_is_a_dask_array(out_of_core, monkeypatch):
    X, y = blobs()
    expected = SpectralEmbedding(random_state=0).fit(X).embedding_
    monkeypatch.setattr(views, "_HEADROOM", 1e12)
    lazy = SpectralEmbedding(random_state=0).fit(X).embedding_
    assert isinstance(lazy, da.Array)
    assert np.array_equal(lazy.compute(), expected)


def test_the_plan_allows_for_the_number_of_clusters():
    rows = open_rows(da.zeros((2_000_000, 8), chunks=(20_000, -1)))
    few, many = (Job.of(rows, Settings(k, n_components=0)).costs() for k in (10, 50_000))
    assert many["labels"].caller > 2 * few["labels"].caller
